package collapse_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

func TestWhichHeadersKeepRequestsApart(t *testing.T) {
	opts := collapse.Options{
		IgnoreHeaders: []string{" x-app-version ", "X-Edge-*", "X-Forwarded-*", "X-Tenant"},
		KeyHeaders:    []string{"cf-ipcountry", "X-Tenant"},
		ClientHeader:  "x-user-id",
	}
	for shared, names := range map[bool]string{
		true: "X-Amzn-Trace-Id X-Real-Ip Forwarded Via Cf-Ray Cf-Connecting-Ip X-Amz-Cf-Id Cloudfront-Viewer-Address " +
			"Fastly-Client-Ip X-Azure-Ref X-Cloud-Trace-Context Fly-Request-Id X-Vercel-Id X-Envoy-External-Address " +
			"X-B3-Traceid Baggage Sentry-Trace X-Datadog-Trace-Id Accept-Language Referer Sec-Ch-Ua Sec-Fetch-Site " +
			"X-App-Version X-Edge-Pop X-User-Id",
		false: "X-Unknown Authorization Cookie Origin Accept-Encoding X-Forwarded-User Cf-Access-Client-Id X-Api-Key " +
			"Cf-Ipcountry X-Tenant Cloudfront-Viewer-Cert-Subject X-Datadog-User Sec-Ch-User X-Vercel-Ip-User",
	} {
		for name := range strings.FieldsSeq(names) {
			bubble(t, opts, public, func(t *testing.T, r *rig) {
				a, b := r.start(poll, name+": a"), r.start(poll, name+": b")
				equal(t, "shared across "+name, a.body() == b.body(), shared)
			})
		}
	}
}

func TestRequestsThatTheProxySendsDifferentlyAreNotIdentical(t *testing.T) {
	bubble(t, collapse.Options{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}, public, func(t *testing.T, r *rig) {
		inner := r.handler
		r.handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			req.RemoteAddr = req.UserAgent() + ":1"
			inner.ServeHTTP(w, req)
		})
		var clients []*client
		for _, headers := range [][]string{
			{"User-Agent: 10.0.0.1"},
			{"User-Agent: 10.0.0.2", "Connection: Keep-Alive"},
			{"User-Agent: 192.0.2.1"},
			{"User-Agent: 10.0.0.1", "Connection: close, X-Forwarded-User"},
		} {
			clients = append(clients, r.start(snapshot, append(headers, "X-Forwarded-User: ann")...))
		}
		for i, want := range []string{"call 1", "call 1", "call 2", "call 3"} {
			equal(t, "body", clients[i].body(), want)
		}
	})
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, opts := range map[string]collapse.Options{
		"IgnoreHeaders: Authorization cannot":    {IgnoreHeaders: []string{"authorization"}},
		"IgnoreHeaders: Cf-Access-* cannot":      {IgnoreHeaders: []string{"cf-access-*"}},
		`IgnoreHeaders: "*" is not`:              {IgnoreHeaders: []string{"*"}},
		`KeyHeaders: "a b" is not a header`:      {KeyHeaders: []string{"a b"}},
		`ClientHeader: "a:" is not a header`:     {ClientHeader: "a:"},
		"CacheSize is -2: must be":               {CacheSize: -2},
		"MaxFollowers is -1: must be at least 1": {MaxFollowers: -1},
		"StallTimeout is -1ns: must be above 0s": {StallTimeout: -1},
	} {
		if _, err := collapse.New(opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("New returned %v, want %q", err, want)
		}
	}
}

func TestCursorsAreIgnoredAndNobodyGetsItsOwnBack(t *testing.T) {
	answer := func(w http.ResponseWriter, call int32) {
		w.Header().Set("Electric-Cursor", "100")
		public(w, call)
	}
	bubble(t, collapse.Options{}, answer, func(t *testing.T, r *rig) {
		want := map[*client]string{r.start(poll + "&cursor=80"): "100"}
		for sent, next := range map[string]string{"": "100", "99": "100", "100": "101", "3000": "3001"} {
			want[r.start(poll+"&cache-buster="+next+"&expired_handle=e"+next+"&cursor="+sent)] = next
		}
		for c, next := range want {
			equal(t, "body", c.body(), "call 1")
			equal(t, "cursor", c.field("Electric-Cursor"), next)
		}
	})
}

func TestAHeaderThatVaryNamesKeepsRequestsApartFromThenOn(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		r.upstream(func(w http.ResponseWriter, req *http.Request, _ int32) {
			w.Header().Set("Cache-Control", "public")
			w.Header().Set("Vary", "accept-language")
			fmt.Fprint(w, req.Header.Get("Accept-Language"))
		})
		for round := range 2 {
			r.calls.Store(0)
			var clients []*client
			for i := range 6 {
				clients = append(clients, r.start(poll, fmt.Sprint("Accept-Language: ", i%2)))
			}
			for i, c := range clients {
				if equal(t, "body", c.body(), fmt.Sprint(i%2)); round > 0 {
					equal(t, "time", c.took, time.Second)
				}
			}
			equal(t, "calls", r.calls.Load(), 2)
		}
	})
}

func TestTheGatesKeyHeadersCountWithoutBeingNamedTwice(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		r.gated(middleware.Options{KeyHeaders: []string{"cf-ipcountry"}}, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			time.Sleep(time.Second)
			w.Header().Set("Cache-Control", "public")
			fmt.Fprint(w, req.Header.Get("Cf-Ipcountry"))
		}))
		a, b := r.start(snapshot, "Cf-Ipcountry: NO"), r.start(snapshot, "Cf-Ipcountry: SE")
		equal(t, "bodies", a.body()+b.body(), "NOSE")
	})
}

// Each of these stands behind the gate, and goes by the header that names the client.
func TestAnAuthorizerNeverAnswersEverybodyAsOneUser(t *testing.T) {
	for name, authorize := range map[string]func(w http.ResponseWriter, user string){
		"refuses strangers": func(w http.ResponseWriter, user string) {
			if user == "" {
				w.Header().Set("Www-Authenticate", "Bearer")
				w.WriteHeader(http.StatusUnauthorized)
			}
			w.Header().Set("Cache-Control", "public")
		},
		"answers privately": func(w http.ResponseWriter, _ string) { w.Header().Set("Cache-Control", "private") },
		"varies": func(w http.ResponseWriter, _ string) {
			w.Header().Set("Cache-Control", "public")
			w.Header().Set("Vary", "X-User-Id")
		},
	} {
		for _, target := range []string{poll, snapshot, "/v1/shape?offset=-1"} {
			bubble(t, collapse.Options{ClientHeader: "X-User-Id"}, nil, func(t *testing.T, r *rig) {
				inner, router := chi.NewRouter(), chi.NewRouter()
				inner.Get("/shape", func(w http.ResponseWriter, req *http.Request) {
					time.Sleep(time.Second)
					authorize(w, req.Header.Get("X-User-Id"))
					fmt.Fprint(w, "rows of ", req.Header.Get("X-User-Id"))
				})
				router.Use(r.Handler)
				router.Mount("/v1", inner)
				r.handler = router

				for round := range 2 {
					var clients []*client
					for i := range 5 {
						clients = append(clients, r.start(target, fmt.Sprint("X-User-Id: ", i)))
					}
					for i, c := range clients {
						equal(t, name+": body", c.body(), fmt.Sprint("rows of ", i))
						if equal(t, name+": a refusal's header", c.field("Www-Authenticate"), ""); round > 0 {
							equal(t, name+": time", c.took, time.Second)
						}
					}
				}
			})
		}
	}
}

func TestOneRefusalOfAStrangerDividesClientsOnlyBriefly(t *testing.T) {
	answer := func(w http.ResponseWriter, call int32) {
		if call == 1 {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		public(w, call)
	}
	bubble(t, collapse.Options{ClientHeader: "X-User-Id"}, answer, func(t *testing.T, r *rig) {
		equal(t, "body", r.get(poll, "X-User-Id: ann").body(), "call 2")
		time.Sleep(2 * time.Second)
		r.start(poll, "X-User-Id: ann")
		r.start(poll, "X-User-Id: bob")
		equal(t, "followers", r.Stats().Followers, 1)
	})
}

func TestOneClientsBadRequestDoesNotDivideTheOthers(t *testing.T) {
	bubble(t, collapse.Options{ClientHeader: "X-User-Id"}, nil, func(t *testing.T, r *rig) {
		r.electric(sim.Options{})
		tip := r.get(r.get(snapshot).onward()).onward() + "&live=true"
		equal(t, "status", r.get("/v1/shape?table=t&offset=x", "X-User-Id: bad").Code, http.StatusBadRequest)
		r.start(tip, "X-User-Id: ann")
		r.start(tip, "X-User-Id: bob")
		equal(t, "followers", r.Stats().Followers, 1)
	})
}

func TestTheGateStillKnowsAClientWhoseHeaderIsLeftOut(t *testing.T) {
	bubble(t, collapse.Options{ClientHeader: "X-User-Id"}, nil, func(t *testing.T, r *rig) {
		e := sim.New(sim.Options{OnRequest: func(req *http.Request) {
			equal(t, "the header upstream", req.Header.Get("X-User-Id"), "")
		}})
		defer e.Stop()
		gate := r.gated(middleware.Options{Client: func(req *http.Request) string { return req.Header.Get("X-User-Id") }}, e)
		tip := r.get(r.get(snapshot).onward()).onward() + "&live=true"
		r.start(tip, "X-User-Id: ann")
		r.start(tip, "X-User-Id: bob")
		if permits := gate.Permits(); len(permits) != 1 || permits[0].Client != "ann" {
			t.Errorf("permits = %+v, want one, of ann", permits)
		}
	})
}

func TestTheHeaderThatKeepsPollsApartIsNamed(t *testing.T) {
	for name, ignorable := range map[string]bool{"X-Edge-Id": true, "Authorization": false} {
		bubble(t, collapse.Options{}, public, func(t *testing.T, r *rig) {
			for i := range 10 {
				r.start(poll, fmt.Sprint(name, ": ", i), fmt.Sprint("User-Agent: ", i), fmt.Sprint("Accept-Encoding: ", i%2))
			}
			r.start(poll+"&secret=s", "X-Other: 1")
			equal(t, "apart", r.Stats().Apart, collapse.Apart{Header: name, Polls: 9, Ignorable: ignorable})
		})
	}
}

func TestDurableStreamsShareOnlyWhereNothingIsLost(t *testing.T) {
	const tail = "/s?offset=7&live=long-poll&cursor="
	tests := []struct {
		name, target string
		header       http.Header
		calls        int32 // of three requests, once an answer has been seen
	}{
		{"a public tail", tail, http.Header{"Cache-Control": {"public"}, "Stream-Up-To-Date": {"true"}}, 1},
		{"a tail that is not public", tail, http.Header{"Stream-Up-To-Date": {"true"}}, 3},
		{"public only behind the tail", tail, http.Header{"Cache-Control": {"public"}}, 3},
		{"from now", "/s?offset=now&live=long-poll&cursor=", http.Header{"Cache-Control": {"public"}, "Stream-Up-To-Date": {"true"}}, 3},
		{"a plain read", "/s?offset=7&cursor=", http.Header{"Cache-Control": {"public"}, "Stream-Up-To-Date": {"true"}}, 3},
	}
	for _, tt := range tests {
		answer := func(w http.ResponseWriter, _ int32) {
			maps.Copy(w.Header(), tt.header)
			w.WriteHeader(http.StatusOK)
		}
		bubble(t, collapse.Options{Protocol: protocol.DurableStreams()}, answer, func(t *testing.T, r *rig) {
			for _, want := range []int32{3, tt.calls} {
				r.calls.Store(0)
				var clients []*client
				for i := range 3 {
					clients = append(clients, r.start(tt.target+strconv.Itoa(i)))
				}
				for _, c := range clients {
					c.body()
					equal(t, tt.name+": time", c.took, time.Second)
				}
				equal(t, tt.name+": calls", r.calls.Load(), want)
			}
		})
	}
}

func TestNoPollOfAPrivateShapeOutlastsTheUpstreams(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		e := sim.New(sim.Options{})
		defer e.Stop()
		r.gated(middleware.Options{}, sim.Delay(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Set-Cookie", "session=1")
			e.ServeHTTP(w, req)
		}), 50*time.Millisecond))
		shape := e.Seed("t")[0]
		var clients []*client
		for range 20 {
			clients = append(clients, r.start("/v1/shape?table=t&live=true&handle="+shape.Handle+"&offset="+shape.Offset))
		}
		for _, c := range clients {
			if c.body(); c.Code != http.StatusOK || c.took > 21*time.Second {
				t.Fatalf("a poll got %d after %v, want 200 after the upstream's 20s", c.Code, c.took)
			}
		}
	})
}

// rooms is a host's protocol, which says only what a poll is.
type rooms struct{ protocol.Protocol }

func (rooms) IsPoll(r *http.Request) bool { return r.URL.Query().Has("wait") }

func TestPollsOfAHostsProtocolShareOnceAnAnswerWasPublic(t *testing.T) {
	bubble(t, collapse.Options{Protocol: rooms{protocol.Generic()}}, public, func(t *testing.T, r *rig) {
		r.get("/room?wait")
		a, b, c := r.start("/room?wait"), r.start("/room?wait"), r.start("/room?wait&since=2")
		equal(t, "bodies", a.body()+b.body()+c.body(), "call 2call 2call 3")
	})
}
