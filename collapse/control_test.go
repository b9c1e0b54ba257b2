package collapse_test

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/collapse"
)

// paging replaces the upstream by one that answers at once with a finished page, and with
// headers given as "Name: value".
func (r *rig) paging(headers ...string) {
	r.handler = r.Handler(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		own := make(http.Header)
		for _, line := range headers {
			name, value, _ := strings.Cut(line, ": ")
			own.Add(name, value)
		}
		maps.Copy(w.Header(), http.Header{"Cache-Control": {"public, max-age=600"}, "Electric-Handle": {"h"}, "Electric-Offset": {"0_0"}})
		if !req.URL.Query().Has("cache-buster") {
			maps.Copy(w.Header(), own)
		}
		fmt.Fprint(w, "rows")
	}))
}

func TestAnAnswerIsKeptForAsLongAsItsHeadersAllow(t *testing.T) {
	// A bubble's clock starts at midnight on 1 January 2000.
	for headers, seconds := range map[string]time.Duration{
		"Cache-Control: public":                                         60,
		"Cache-Control: public, max-age=30":                             30,
		`Cache-Control: public, MAX-AGE="30", max-age=90`:               30,
		"Cache-Control: public, max-age=10, s-maxage=90":                90,
		"Cache-Control: public, max-age=30, stale-while-revalidate=300": 30,
		"Cache-Control: public, max-age=90, s-maxage=0":                 0,
		"Cache-Control: public, max-age=soon":                           0,
		"Cache-Control: public, max-age=-1":                             0,
		`Cache-Control: public, no-cache="X-Id"`:                        0,
		"Cache-Control: public|Expires: Sat, 01 Jan 2000 00:00:40 GMT":  40,
		"Cache-Control: public|Expires: 0":                              0,
		"Age: 580":                                                      20,
		"Age: 600":                                                      0,
		"Date: Fri, 31 Dec 1999 23:51:00 GMT":                           60,
		"CDN-Cache-Control: no-store":                                   0,
		"CDN-Cache-Control: max-age=20":                                 20,
		"Cloudflare-CDN-Cache-Control: private":                         0,
		"Surrogate-Control: no-store":                                   0,
		`Surrogate-Control: content="ESI/1.0", max-age=20+300;edge`:     20,
		"X-Accel-Expires: 0":                                            0,
	} {
		bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
			r.paging(strings.Split(headers, "|")...)
			r.get(snapshot)
			if seconds > 0 {
				time.Sleep(seconds*time.Second - 1)
				equal(t, headers+": a hit just before", r.get(snapshot).hit(), true)
				time.Sleep(time.Nanosecond)
			}
			equal(t, headers+": a hit", r.get(snapshot).hit(), false)
		})
	}
}

func TestAHitHasItsAgeAndNothingOfAnotherRequest(t *testing.T) {
	own := []string{"X-Request-Id", "Traceresponse", "Server-Timing", "X-Ratelimit-Remaining", "Cf-Ray", "X-App-Id", "X-User-Id"}
	bubble(t, collapse.Options{IgnoreHeaders: []string{"X-App-Id"}, ClientHeader: "X-User-Id"}, nil, func(t *testing.T, r *rig) {
		headers := []string{"Age: 7", "Cache-Status: edge; hit", "Via: 1.1 edge", "X-Frame-Options: DENY"}
		for _, name := range own {
			headers = append(headers, name+": first")
		}
		r.paging(headers...)
		first := r.get(snapshot)
		time.Sleep(20 * time.Second)
		later := r.get(snapshot)
		for _, name := range own {
			equal(t, name+" of each", first.field(name)+","+later.field(name), "first,")
		}
		for name, want := range map[string]string{
			"Age": "[27]", "Date": "[Sat, 01 Jan 2000 00:00:00 GMT]", "Cache-Status": "[edge; hit gatekeeper; hit]",
			"Via": "[1.1 edge]", "X-Frame-Options": "[DENY]", "Cache-Control": "[public, max-age=600]",
		} {
			equal(t, name, fmt.Sprint(later.Header()[name]), want)
		}
	})
}

func TestARequestsDirectivesAreObeyed(t *testing.T) {
	for header, hit := range map[string]bool{
		"Cache-Control: max-age=11": true, "Cache-Control: max-age=9": false, "Cache-Control: max-age=0": false,
		"Cache-Control: min-fresh=500": true, "Cache-Control: min-fresh=591": false,
		"Cache-Control: no-cache": false, "Pragma: no-cache": false,
	} {
		bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
			r.paging()
			r.get(snapshot, "Cache-Control: no-store")
			equal(t, "entries after no-store", r.Stats().Entries, 0)
			r.get(snapshot)
			time.Sleep(10 * time.Second)
			equal(t, header+": a hit", r.get(snapshot, header).hit(), hit)
		})
	}
}

func FuzzNothingIsKeptAgainstNoStore(f *testing.F) {
	f.Add(`public, max-age=5`, `a="b, c"`)
	f.Add(`s-maxage=99999999999999999999;x, public`, `max-age=1+`)
	f.Fuzz(func(t *testing.T, before, after string) {
		bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
			r.paging("Cache-Control: " + before + ", no-store, " + after)
			r.get(snapshot, "Cache-Control: "+after)
			equal(t, "entries", r.Stats().Entries, 0)
		})
	})
}
