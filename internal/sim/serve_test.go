package sim_test

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

func TestWhichRequestsCreateAShape(t *testing.T) {
	for _, c := range []struct {
		request, body   string
		status, creates int
	}{
		{"GET /v1/shape?table=a&offset=-1", "", 200, 1},
		{"HEAD /v1/shape?table=a&offset=-1_0", "", 200, 1},
		{"GET //v1//%73hape/?table=a&offset=now", "", 200, 1},
		{"GET /v1/shape?table=a&offset=5_0&handle=stale", "", 409, 1},
		{"POST /v1/shape?offset=-1", `{"table":"a","limit":1,"order_by":"id"}`, 200, 1},
		{"POST /v1/shape?offset=-1", `{"table":"a","limit":1}`, 400, 0},
		{"POST /v1/shape?table=a&offset=-1", `[`, 400, 0},
		{"GET /v1%2Fshape?table=a&offset=-1", "", 404, 0},
		{"GET /V1/shape?table=a&offset=-1", "", 404, 0},
		{"PUT /v1/shape?table=a&offset=-1", "", 404, 0},
		{"DELETE /v1/shape?table=a", "", 405, 0},
		{"OPTIONS /v1/shape", "", 204, 0},
		{"GET /v1/health", "", 200, 0},
		{"GET /v1/shape?table=a", "", 400, 0},
		{"GET /v1/shape?offset=-1", "", 400, 0},
		{"GET /v1/shape?table=a&offset=x_1&handle=h", "", 400, 0},
		{"GET /v1/shape?table=a&offset=0_0", "", 400, 0},
		{"GET /v1/shape?table=a&offset=-1&live=", "", 400, 0},
		{"GET /v1/shape?table=a&offset=0_0&handle=h&live_sse=true", "", 400, 0},
		{"GET /v1/shape?table=a&offset=-1&where=" + strings.Repeat("x", 10_000), "", 414, 0},
	} {
		t.Run(c.request[:min(len(c.request), 60)], func(t *testing.T) {
			inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
				method, target, _ := strings.Cut(c.request, " ")
				expect(t, send(t.Context(), e, method, target, c.body), c.status, 0)
				equal(t, "snapshots", e.Stats().Started, c.creates)
			})
		})
	}
}

func TestWhichSpellingsAreOneShape(t *testing.T) {
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{"table=a", "table=public.A&replica=default&log=full&where=&cursor=1&unknown=1", true},
		{"table=a&columns=x,y", "table=b&t%61ble=a&columns=y,x&queryable_columns=z", true},
		{"table=a&where=x+y", "table=a&where=x%20y", true},
		{"table=a&where=x;y", "table=a&where=x;z", false},
		{"table=a&where=$1&params[1]=x", "table=a&where=$1&params[1]=y", false},
		{"table=a", "table=a&replica=full", false},
		{"table=a", "table=a&log=changes_only", false},
		{"table=a&columns=x", "table=a&queryable_columns=x", false},
	} {
		inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
			equal(t, c.a+" is "+c.b, get(e, "offset=-1&"+c.a).handle() == get(e, "offset=-1&"+c.b).handle(), c.same)
		})
	}
}

func FuzzQuery(f *testing.F) {
	f.Add("table=a&offset=-1&columns=b,a&params[1]=%zz")
	f.Add("table=a&offset=1_inf&handle=h&live&subset[limit]=1")
	f.Fuzz(func(t *testing.T, query string) {
		inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
			got := get(e, query)
			if got.err == nil && got.status != http.StatusRequestURITooLong && !json.Valid([]byte(got.body)) {
				t.Errorf("got %d %q, want JSON", got.status, got.body)
			}
		})
	})
}

func TestWhoWaitsForTheSnapshot(t *testing.T) {
	inBubble(t, taking(time.Second), func(t *testing.T, e *sim.Electric) {
		stale := get(e, "table=a&offset=0_0&handle=stale")
		expect(t, stale, 409, 0)
		equal(t, "pending", e.Stats().Pending, 1)
		expect(t, get(e, "table=a&offset=now&handle="+stale.handle()), 200, 0)

		probe, first := begin(e, "table=a&offset=now"), begin(e, "table=a&offset=-1")
		expect(t, get(e, "table=a&offset=0_0&handle="+stale.handle()), 200, time.Second)
		expect(t, <-probe, 200, time.Second)
		expect(t, <-first, 200, time.Second)
		equal(t, "snapshots", e.Stats().Started, 1)
	})
}

func TestHeadersGoOutAtTheFirstRow(t *testing.T) {
	const size = 100_000
	snapshot := sim.Snapshot{Time: 3 * time.Second, FirstRow: time.Second, Bytes: size}
	inBubble(t, sim.Options{Snapshot: snapshot}, func(t *testing.T, e *sim.Electric) {
		got := get(e, "table=a&offset=-1")
		expect(t, got, 200, 3*time.Second)
		equal(t, "headers after", got.headers, time.Second)
		equal(t, "offset", got.header.Get("Electric-Offset"), "0_0")
		if n := len(got.body); !json.Valid([]byte(got.body)) || n < size*0.95 || n > size*1.05 {
			t.Errorf("got %d bytes, want about %d of JSON", n, size)
		}
	})
}

func TestFailedSnapshotLeavesADeadHandleWithAProbe(t *testing.T) {
	inBubble(t, sim.Options{Snapshot: sim.Snapshot{Time: time.Second, Fail: 503}}, func(t *testing.T, e *sim.Electric) {
		probe := begin(e, "table=a&offset=now")
		reader := get(e, "table=a&offset=-1")
		expect(t, reader, 503, time.Second)
		equal(t, "Retry-After", reader.header.Get("Retry-After"), "10")
		got := <-probe
		expect(t, got, 200, time.Second)
		time.Sleep(9 * time.Millisecond)
		equal(t, "the handle that a probe finds at once", get(e, "table=a&offset=now").handle(), got.handle())
		time.Sleep(2 * time.Millisecond)
		expect(t, get(e, "table=a&offset=0_0&handle="+got.handle()), 409, 0)
		equal(t, "failed", e.Stats().Failed, 1)
	})
}

func TestSecretComesBeforeEverything(t *testing.T) {
	inBubble(t, sim.Options{Secret: "s"}, func(t *testing.T, e *sim.Electric) {
		denied := get(e, "table=a&offset=-1&secret=wrong&api_secret=s")
		expect(t, denied, 401, 0)
		equal(t, "CORS", denied.header.Get("Access-Control-Allow-Origin"), "")
		equal(t, "shapes", e.Stats().Shapes, 0)
		expect(t, get(e, "table=a&offset=-1&api_secret=s"), 200, 0)
	})
}

func TestOwnAdmissionBelievesAnyRegisteredHandle(t *testing.T) {
	opts := taking(time.Second)
	opts.InitialLimit = 1
	inBubble(t, opts, func(t *testing.T, e *sim.Electric) {
		ready := e.Seed("ready")[0]
		holder := begin(e, "table=a&offset=-1")
		refused := get(e, "table=ready&offset=-1")
		expect(t, refused, 503, 0)
		equal(t, "known error", refused.header.Get("Electric-Internal-Known-Error"), "true")
		expect(t, get(e, "table=b&offset=-1&handle="+ready.Handle), 200, time.Second)
		expect(t, <-holder, 200, time.Second)
	})
}

func TestPollKeepsItsPermitAfterTheClientLeaves(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		send(ctx, e, http.MethodGet, "/v1/shape?"+pollOf(e.Seed("a")[0]), "")
		synctest.Wait()
		equal(t, "parked", e.Stats().Parked, 0)
		equal(t, "permits", e.Stats().Existing, 1)
		time.Sleep(19 * time.Second)
		synctest.Wait()
		equal(t, "permits after the poll's time", e.Stats().Existing, 0)
	})
}

func TestHowAPollEnds(t *testing.T) {
	for name, c := range map[string]struct {
		act       func(*sim.Electric)
		status    int
		took      time.Duration
		hasHandle bool
		body      string
	}{
		"quiet":   {func(e *sim.Electric) { e.Change("other") }, 200, 20 * time.Second, true, "up-to-date"},
		"expire":  {func(e *sim.Electric) { e.Expire(0) }, 200, 20 * time.Second, true, "up-to-date"},
		"change":  {func(e *sim.Electric) { e.Change("a") }, 200, 0, true, "insert"},
		"drop":    {func(e *sim.Electric) { e.Drop("a") }, 409, 0, false, "must-refetch"},
		"migrate": {(*sim.Electric).Migrate, 409, 0, false, "must-refetch"},
		"rotate":  {func(e *sim.Electric) { e.Rotate("a") }, 409, 0, true, "must-refetch"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
				poll := begin(e, pollOf(e.Seed("a")[0]))
				c.act(e)
				got := <-poll
				expect(t, got, c.status, c.took)
				equal(t, "has a handle", got.handle() != "", c.hasHandle)
				equal(t, "body has "+c.body, strings.Contains(got.body, c.body), true)
			})
		})
	}
}

func TestEventStreamLastsAMinute(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		query := pollOf(e.Seed("a")[0]) + "&live_sse=true"
		stream := begin(e, query)
		e.Change("a")
		got := <-stream
		expect(t, got, 200, time.Minute)
		equal(t, "headers after", got.headers, 0)
		equal(t, "events", strings.Count(got.body, "data: "), 2)
		equal(t, "keep-alives", strings.Count(got.body, ": keep-alive"), 2)
		expect(t, get(e, query), 200, 0) // now it is behind
	})
}

func TestEverySubsetQueriesThePool(t *testing.T) {
	inBubble(t, sim.Options{Pool: 1, Snapshot: sim.Snapshot{Subset: time.Second}}, func(t *testing.T, e *sim.Electric) {
		e.Seed("a")
		first := begin(e, "table=a&offset=now&subset__where=x")
		expect(t, get(e, "table=a&offset=now&subset[where]=x"), 200, 2*time.Second)
		equal(t, "electric-snapshot", (<-first).header.Get("Electric-Snapshot"), "true")
	})
}
