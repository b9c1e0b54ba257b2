package sim_test

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// audited runs one client against h, checked against e's database. The function
// that it returns lets d pass, and gives the client's figures.
func audited(t *testing.T, e *sim.Electric, h http.Handler, client sim.Client) func(d time.Duration) sim.ClientStats {
	crowd := sim.NewCrowd(sim.CrowdOptions{URL: "http://sim", Transport: sim.Transport(h), Database: e.Database()}, []sim.Client{client})
	t.Cleanup(crowd.Close)
	return func(d time.Duration) sim.ClientStats {
		time.Sleep(d)
		return crowd.Clients()[0]
	}
}

func replay(w http.ResponseWriter, recorded *httptest.ResponseRecorder, body string) {
	maps.Copy(w.Header(), recorded.Header())
	_, _ = io.WriteString(w, body)
}

func TestAHealthyInstanceLeavesNothingToFind(t *testing.T) {
	for _, client := range []sim.Client{{Shape: shapeA}, {Shape: shapeA, SSE: true}, {Shape: shapeA, SSE: true, Subsets: 7 * time.Second}, {Shape: shapeA, Rate: 1000}} {
		inBubble(t, sim.Options{Snapshot: sim.Snapshot{Time: 3 * time.Second, FirstRow: time.Second, Bytes: 10_000}}, func(t *testing.T, e *sim.Electric) {
			e.Seed("b")
			after := audited(t, e, e, client)
			for range 100 {
				time.Sleep(1300 * time.Millisecond)
				e.Change("b", "a", "other")
			}
			got := after(2 * time.Minute)
			equal(t, "has every row", slices.Equal(got.Rows, e.Rows(shapeA)), true)
			equal(t, "ages", got.FalselyCurrent+got.OldPosition+got.OldSchema, 0)
			equal(t, "errors and refetches", got.Errors+got.Refetches, 0)
			equal(t, "stuck", got.Stuck, false)
		})
	}
}

func TestABacklogThatEndsEarlyLosesItsRows(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		client := e.Seed("a")[0]
		client.SSE = true
		e.Change("a", "a")
		after := audited(t, e, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Get("offset") != client.Offset {
				e.ServeHTTP(w, r)
				return
			}
			backlog := httptest.NewRecorder()
			e.ServeHTTP(backlog, r)
			replay(w, backlog, strings.SplitAfter(backlog.Body.String(), "\n\n")[0])
		}), client)
		time.Sleep(5 * time.Second)
		e.Change("a")
		got := after(time.Second)
		equal(t, "rows lost", len(e.Rows(shapeA))-len(got.Rows), 2)
		equal(t, "falsely current", got.FalselyCurrent, 5*time.Second)
		equal(t, "gave up", got.Fatal, nil)
	})
}

func TestEmptyLiveAnswersKeepAClientLiveAndEndItsStreams(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		client := e.Seed("a")[0]
		client.SSE = true
		t.Cleanup(func() { time.Sleep(time.Second) }) // for the last handler
		attempts, stats := observe(t, client, 3*time.Second, func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(100 * time.Millisecond)
			w.Header().Set("Electric-Handle", client.Handle)
			w.Header().Set("Electric-Offset", client.Offset)
			w.Header().Set("Electric-Cursor", "7")
			_, _ = io.WriteString(w, "[]")
		})
		for i, a := range attempts {
			equal(t, "live", a.query.Get("live"), "true")
			equal(t, "SSE", a.query.Has("live_sse"), i < 3)
			equal(t, "echoes the cursor", a.query.Get("cursor") == "7", i > 0)
		}
		equal(t, "gave up", stats.Fatal, 0)
	})
}

func TestANullIsFatalUnderTheFirstSchema(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		early := audited(t, e, e, newcomer)
		time.Sleep(time.Second)
		e.Database().DropNotNull("a")
		late := audited(t, e, e, newcomer)
		time.Sleep(time.Second)
		e.Database().WriteNull(shapeA)
		equal(t, "the early client gave up", early(time.Second).Fatal != nil, true)
		equal(t, "the late client's last write", late(0).Latest, 1)
		equal(t, "old schemas", early(0).OldSchema+late(0).OldSchema, 0)
	})
}

func TestAnswersFromACacheShowTheirAge(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		handle, cache := e.Seed("a", "b")[0].Handle, make(map[string]*httptest.ResponseRecorder)
		for _, offset := range []string{"-1", "0_0"} {
			cache[offset] = httptest.NewRecorder()
			e.ServeHTTP(cache[offset], httptest.NewRequest(http.MethodGet, "/v1/shape?table=a&handle="+handle+"&offset="+offset, nil))
		}
		for _, event := range []func(){
			func() { e.Change("unpublished") }, func() { e.Database().DropNotNull("a") }, func() { e.Change("b") }, func() { e.Change("a") },
		} {
			event()
			time.Sleep(time.Second)
		}
		got := audited(t, e, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if cached := cache[r.URL.Query().Get("offset")]; cached != nil {
				replay(w, cached, cached.Body.String())
				return
			}
			e.ServeHTTP(w, r)
		}), newcomer)(time.Minute)
		equal(t, "schema", got.OldSchema, 3*time.Second)
		equal(t, "position", got.OldPosition, 2*time.Second)
		equal(t, "rows", got.FalselyCurrent, time.Second)
	})
}

func TestWhichMishapsLeaveAClientStuck(t *testing.T) {
	for mishap, stuck := range map[sim.Mishap]bool{sim.LostRequest: true, sim.StalledBody: true, sim.LostPoll: false, sim.HiddenCut: false} {
		inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
			e.Strike(shapeA, mishap)
			after := audited(t, e, e, newcomer)
			equal(t, "stuck after 59 s", after(59*time.Second).Stuck, false)
			equal(t, "stuck after 61 s", after(2*time.Second).Stuck, stuck)
			equal(t, "gave up", after(0).Fatal != nil, mishap == sim.HiddenCut)
		})
	}
}

func TestALargeSubsetTakesASlowReaderItsTime(t *testing.T) {
	inBubble(t, sim.Options{Snapshot: sim.Snapshot{SubsetBytes: 8 << 20}}, func(t *testing.T, e *sim.Electric) {
		client := e.Seed("a")[0]
		client.Subsets, client.Rate = 10*time.Second, 1<<20
		equal(t, "slowest", audited(t, e, e, client)(20*time.Second).SlowestSubset.Round(time.Second), 8*time.Second)
	})
}
