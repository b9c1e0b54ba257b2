package warm

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/internal/testkit/pgtest"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

func record(tb testing.TB, opts Options) (rec *Recorder, stop func()) {
	rec = NewRecorder(opts)
	opts.Gate.Observe(rec)
	return rec, background(tb, rec.Run)
}

// recorded returns the definitions in the store, the most recently used first.
func recorded(tb testing.TB, st *store.Shard) string {
	var definitions []string
	err := st.EachShape(tb.Context(), func(s store.Shape) error {
		definitions = append(definitions, s.Definition)
		return nil
	})
	if err != nil {
		return err.Error()
	}
	return strings.Join(definitions, " ")
}

// served returns what a gate tells its observers of a successful request.
func served(query string) (*http.Request, middleware.Release) {
	r := httptest.NewRequest(http.MethodGet, "/v1/shape?"+query, nil)
	return r, middleware.Release{Permit: middleware.Permit{Key: protocol.Electric().Identify(r).Key, Since: time.Now(), Status: http.StatusOK}}
}

func TestOnlyWhatCanBeWarmedIsRecorded(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		target := serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Electric-Handle", "1-1")
			if r.FormValue("table") == "rejected" {
				w.WriteHeader(http.StatusBadRequest)
			}
		})
		st := openStore(t, url)
		opts := options(t, st, target, 4)
		opts.KeyHeaders = []string{"x-tenant"}
		rec, stop := record(t, opts)

		request(opts, "GET", "/v1/shape?table=todos&where=a%3D1&offset=-1&secret=hunter2&token=hunter2", "Authorization", "hunter2")
		request(opts, "GET", "/v1/shape?where=a=1&table=todos&offset=0_0&handle=1-1&token=another")
		request(opts, "GET", "/v1/shape?table=rejected&offset=-1")
		request(opts, "GET", "/v1/shape?table=subset&offset=now&subset__where=true")
		request(opts, "POST", "/v1/shape?table=posted&offset=now")
		request(opts, "GET", "/v1/shape?offset=-1", "Authorization", "hunter2")
		request(opts, "GET", "/hunter2/v1/shape?table=elsewhere&offset=-1")
		request(opts, "GET", "/v1/shape?table=tenanted&offset=-1", "X-Tenant", "7")
		_, err := New(opts).snapshot(t.Context(), "table=warmed")
		must(t, err)
		stop()

		if got, want := recorded(t, st), "table=todos&where=a%3D1"; got != want || rec.ineligible.Load() != 3 {
			t.Errorf("got %q and %d ineligible, want %q and 3", got, rec.ineligible.Load(), want)
		}
	})
}

func TestUsesAreWrittenAtTheirPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st := openStore(t, sqliteURL(t))
		rec := NewRecorder(Options{Store: st, Logger: discard, Capacity: 3, Expiry: 20 * time.Minute, Retention: time.Hour})
		stop := background(t, rec.Run)
		step := func(name, tables string, wait time.Duration, want string) {
			t.Helper()
			for _, table := range tables {
				time.Sleep(time.Millisecond)
				rec.Released(served("table=" + string(table)))
			}
			time.Sleep(wait)
			synctest.Wait()
			if got := strings.ReplaceAll(recorded(t, st), "table=", ""); got != want {
				t.Errorf("%s: got %q, want %q", name, got, want)
			}
		}
		step("a request writes nothing", "abc", 0, "")
		step("new shapes", "", flushEvery, "c b a")
		step("a later use waits", "a", flushEvery, "c b a")
		step("and is written", "", touchEvery, "a c b")
		step("capacity", "d", flushEvery, "d a c")
		step("expiry", "", 20*time.Minute+pruneEvery, "")
		step("a forgotten shape is new again", "ab", flushEvery, "b a")
		rec.Released(served("table=a"))
		stop()
		step("shutdown", "", 0, "a b")
	})
}

func TestLostDatabaseFailsNoRequestAndLosesNoShape(t *testing.T) {
	t.Parallel()
	database := pgtest.New(t)
	database.Stop()
	_, server := listen(t, sim.Options{})
	st := openStore(t, database.URL())
	opts := options(t, st, server.URL, 4)
	rec, _ := record(t, opts)
	if status := request(opts, "GET", "/v1/shape?table=todos&offset=-1"); status != http.StatusOK {
		t.Errorf("got %d without a database, want 200", status)
	}
	if _, err := rec.writeFresh(t.Context()); err == nil {
		t.Fatal("wrote without a database")
	}
	database.Start()
	await(t, "recorded", func() string { return recorded(t, st) }, "table=todos")
}

func TestRecorderMemoryIsBounded(t *testing.T) {
	t.Parallel()
	rec := NewRecorder(Options{})
	long := strings.Repeat("x", 1<<20-overhead)
	add := func(from, to int) {
		for i := from; i < to; i++ {
			rec.add(protocol.KeyOf(fmt.Sprint(i)), firstUse{Shape: store.Shape{Definition: long}})
		}
	}
	add(0, 40)
	if got, want := []int{len(rec.fresh), len(rec.seen), int(rec.full.Load())}, []int{32, 32, 8}; !slices.Equal(got, want) {
		t.Errorf("unwritten, seen, dropped: got %v, want %v", got, want)
	}
	for i := 40; i < 400; i += 10 {
		rec.fresh, rec.freshBytes = nil, 0
		add(i, i+10)
	}
	if len(rec.seen) != 128 {
		t.Errorf("got %d MiB of shapes seen, want 128", len(rec.seen))
	}
}

func BenchmarkRecordSeenShape(b *testing.B) {
	rec := NewRecorder(Options{})
	r, release := served("table=todos&where=owner%3D7&offset=0_0&handle=1-1&live=true")
	b.ReportAllocs()
	for b.Loop() {
		rec.Released(r, release)
	}
}

func TestUsageCountsEveryClientsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st := openStore(t, sqliteURL(t))
		rec := NewRecorder(Options{Store: st, Logger: discard, Capacity: 3, Expiry: time.Hour, Retention: time.Hour})
		background(t, rec.Run)
		r, brief := served("table=todos")
		shared := brief
		shared.Since, shared.Held, shared.Followers = brief.Since.Add(-20*time.Second), 20*time.Second, 4
		for _, release := range []middleware.Release{brief, shared, shared} {
			rec.Released(r, release)
		}
		time.Sleep(time.Minute)
		must(t, st.EachShape(t.Context(), func(s store.Shape) error {
			if want := 1.0 + 2*5*20; s.Usage != want {
				t.Errorf("got a usage of %v, want %v", s.Usage, want)
			}
			return nil
		}))
		if got := recorded(t, st); got != "table=todos" {
			t.Errorf("got %q, want the one shape", got)
		}
	})
}
