package sim_test

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

const startup = 300 * time.Millisecond

func healthOf(t *testing.T, h http.Handler) answer {
	return send(t.Context(), h, http.MethodGet, "/v1/health", "")
}

func filteredPollOf(c sim.Client) string { return pollOf(c) + "&where=" + url.QueryEscape(c.Where) }

func TestAStartWaitsAndThenDropsShapesSilently(t *testing.T) {
	for storage, left := range map[sim.Storage]int{sim.StorageKept: 1, sim.SlotLost: 0} {
		inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
			e.Seed("a")
			doomed := e.SeedShapes(sim.Subqueries("b", 1)...)[0]
			e.Stop()
			e.Start(storage)
			equal(t, "health", healthOf(t, e).body, `{"status":"waiting"}`)
			expect(t, get(e, "table=a&offset=-1"), 200, 0)
			poll := begin(e, filteredPollOf(doomed))
			expect(t, get(e, "table=new&offset=-1"), 200, startup)
			equal(t, "old shapes left", e.Stats().Shapes-1, left)

			e.Change("b")
			got := <-poll
			expect(t, got, 200, 20*time.Second)
			equal(t, "handle", got.handle(), doomed.Handle)
			equal(t, "has data", got.header.Get("Electric-Has-Data"), "false")
			expect(t, get(e, filteredPollOf(doomed)), 409, 0)
		})
	}
}

func TestATakeoverDropsSubqueriesSilently(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		doomed := e.SeedShapes(sim.Subqueries("a", 1)...)[0]
		next := e.Successor(time.Second)
		defer next.Stop()
		poll := begin(next, filteredPollOf(doomed))
		e.Stop()
		expect(t, <-poll, 200, 20*time.Second)
		expect(t, get(next, filteredPollOf(doomed)), 409, 0)
	})
}

func TestASuccessorDeletesWhatIsUnfinishedAndKnowsNothingNewer(t *testing.T) {
	inBubble(t, taking(time.Second), func(t *testing.T, e *sim.Electric) {
		unfinished := begin(e, "table=a&offset=-1")
		next := e.Successor(time.Second)
		defer next.Stop()
		expect(t, <-unfinished, 503, 0)

		newer := e.Seed("b")[0]
		expect(t, get(next, "table=b&offset=now"), 200, 0)
		for _, query := range []string{"table=b&offset=-1", pollOf(newer)} {
			got := get(next, query)
			expect(t, got, 409, 0)
			equal(t, "handle", got.handle(), "")
		}
		e.Stop()
		time.Sleep(2 * time.Second)
		equal(t, "handle after the takeover", get(next, "table=b&offset=-1").handle(), newer.Handle)
	})
}

func TestASuccessorOfAnotherVersionDeletesEverything(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		poll := begin(e, pollOf(e.Seed("a")[0]))
		next := e.SuccessorOfAnotherVersion(time.Second)
		defer next.Stop()
		expect(t, <-poll, 409, 0)
		equal(t, "shapes", e.Stats().Shapes+next.Stats().Shapes, 0)
		expect(t, healthOf(t, next), 202, 0)
	})
}

func TestTerminateHoldsTheLockWhilePollsEnd(t *testing.T) {
	for written, want := range map[time.Duration]time.Duration{3 * time.Second: 3 * time.Second, time.Hour: 15 * time.Second} {
		inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
			poll, next := begin(e, pollOf(e.Seed("a")[0])), e.Successor(0)
			defer next.Stop()
			time.AfterFunc(written, func() { e.Change("a") })
			time.AfterFunc(time.Second, func() {
				expect(t, healthOf(t, sim.NewBalancer(e)), 503, 0)
				equal(t, "a new request", healthOf(t, e).err, io.ErrUnexpectedEOF)
				expect(t, healthOf(t, next), 202, 0)
			})
			start := time.Now()
			e.Terminate()
			equal(t, "stopped after", time.Since(start), want)
			equal(t, "the poll had the write", strings.Contains((<-poll).body, "insert"), written == want)
			time.Sleep(time.Millisecond)
			expect(t, healthOf(t, next), 200, 0)
		})
	}
}

func TestATerminatedServerClosesItsPortAndFinishesItsAnswers(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		server, network := serveAfar(t, sim.NewAuthorizer(e))
		crowd := sim.NewCrowd(sim.CrowdOptions{URL: server.URL, Network: network}, e.Seed("a"))
		defer crowd.Close()
		time.Sleep(time.Second)
		time.AfterFunc(time.Second, func() {
			_, err := network.Dial(t.Context(), "tcp", strings.TrimPrefix(server.URL, "http://"))
			equal(t, "refused", errors.Is(err, syscall.ECONNREFUSED), true)
			e.Change("a")
		})
		start := time.Now()
		server.Terminate()
		equal(t, "stopped after", time.Since(start), time.Second+roundTrip)
		equal(t, "a request to the instance", healthOf(t, e).err, io.ErrUnexpectedEOF)

		must(t, server.Start(sim.StorageKept))
		time.Sleep(5 * time.Second)
		equal(t, "updates", crowd.Stats().Updates, 1)
		equal(t, "parked again", e.Stats().Parked, 1)
	})
}

func TestASuspendedInstanceAnswersNothingAndThenIsCurrent(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		client := e.Seed("a")[0]
		poll := begin(e, pollOf(client))
		e.Suspend()
		catchUp := begin(e, "table=a&offset=0_0&handle="+client.Handle)
		time.AfterFunc(30*time.Second, func() { e.Change("a") })
		time.AfterFunc(time.Minute, e.Resume)
		expect(t, healthOf(t, e), 200, time.Minute)
		for _, got := range []answer{<-poll, <-catchUp} {
			expect(t, got, 200, time.Minute)
			equal(t, "has the write", strings.Contains(got.body, "insert"), true)
		}

		e.Suspend()
		held := begin(e, pollOf(client))
		e.Stop()
		synctest.Wait()
		equal(t, "held over a stop", (<-held).err, io.ErrUnexpectedEOF)
	})
}
