package sim_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("got %s, want it to contain %s", text, part)
	}
}

// A flushRecorder notes how many events had been written at each flush.
type flushRecorder struct {
	*httptest.ResponseRecorder
	events []int
}

func (r *flushRecorder) Flush() {
	r.events = append(r.events, strings.Count(r.Body.String(), "data: "))
}

func TestABacklogAnnouncesItsEndAndComesEventByEvent(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		client := e.Seed("a", "b")[0]
		e.Change("a", "b", "a", "b")
		w := &flushRecorder{ResponseRecorder: httptest.NewRecorder()}
		e.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/v1/shape?live_sse=true&"+pollOf(client), nil))
		equal(t, "offset", w.Header().Get("Electric-Offset"), "3_0")
		contains(t, w.Body.String(), `"global_last_seen_lsn":"3"`)
		if got, want := slices.Compact(w.events), []int{1, 2, 3}; !slices.Equal(got, want) {
			t.Errorf("events at each flush: got %v, want %v", got, want)
		}
	})
}

func TestDroppingNotNullChangesTheSchemaAndKeepsTheHandle(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		before := get(e, "table=a&offset=-1")
		contains(t, before.header.Get("Electric-Schema"), `"note":{"type":"text","not_null":true}`)
		e.Database().DropNotNull("a")
		e.Database().WriteNull(sim.Shape{Table: "a"})
		after := get(e, "table=a&offset=0_0&handle="+before.handle())
		expect(t, after, 200, 0)
		contains(t, after.header.Get("Electric-Schema"), `"note":{"type":"text"}`)
		contains(t, after.body, `"note":null`)
	})
}

func TestOnlyPublishedTablesAndStartsMoveThePosition(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		catchUp := "table=a&offset=0_0&handle=" + e.Seed("a", "b")[0].Handle
		e.Change("other", "a", "b", "other")
		got := get(e, catchUp)
		equal(t, "offset", got.header.Get("Electric-Offset"), "2_0")
		contains(t, got.body, `"lsn":"2"`)
		contains(t, got.body, `"global_last_seen_lsn":"3"`)
		e.Stop()
		e.Start(sim.StorageKept)
		contains(t, get(e, catchUp).body, `"global_last_seen_lsn":"4"`)
	})
}

func TestSlowReadsSpareProbesAndWakeUps(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		client := e.Seed("a")[0]
		poll := begin(e, pollOf(client))
		e.SlowReads("a", time.Second)
		e.Change("a")
		expect(t, <-poll, 200, 0)
		expect(t, get(e, "table=a&offset=now"), 200, 0)
		for _, query := range []string{"table=a&offset=-1", "table=a&offset=now&subset__where=x", pollOf(client)} {
			expect(t, get(e, query), 200, time.Second)
		}
		e.SlowReads("a", 0)
		expect(t, get(e, "table=a&offset=-1"), 200, 0)
	})
}

func TestASeedFixesTheRandomChoices(t *testing.T) {
	play := func(seed uint64) (choices string) {
		inBubble(t, sim.Options{Seed: seed}, func(t *testing.T, e *sim.Electric) {
			clients := e.Seed(sim.Tables(10)...)
			choices = get(e, pollOf(clients[0])+"&cursor=9999999999").header.Get("Electric-Cursor")

			network := new(sim.Network)
			server, err := sim.Serve(e, sim.ServerOptions{Network: network, Seed: seed})
			must(t, err)
			defer server.Close()
			for i := range clients {
				clients[i].Join, clients[i].Addr = time.Duration(i)*time.Millisecond, sim.Addr(i)
			}
			crowd := sim.NewCrowd(sim.CrowdOptions{URL: server.URL, Network: network}, clients)
			defer crowd.Close()
			time.Sleep(time.Second)
			server.CutConnections(5)
			time.Sleep(time.Second)
			for _, c := range crowd.Clients() {
				choices += strings.Repeat(c.Table, c.Errors)
			}
		})
		return choices
	}
	equal(t, "one seed twice", play(1), play(1))
	equal(t, "two seeds differ", play(1) != play(2), true)
}
