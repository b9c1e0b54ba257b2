package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// The start of a query from a client that is new, and from one whose handle
// belongs to a shape that is gone.
const (
	first = "offset=-1&table="
	stale = "offset=0_inf&handle=1-1&live=true&table="
)

// resume is the query of a client that is up to date.
func resume(c sim.Client) string {
	return "table=" + c.Table + "&handle=" + c.Handle + "&offset=" + c.Offset
}

func TestOnlyExistenceDecidesTheClass(t *testing.T) {
	s := newStack(t, sim.Options{}, "INITIAL_LIMIT=1", "MAX_WAIT=0s")
	ready := s.electric.Seed("ready")[0]
	expectStatus(t, "the read that teaches the gate", http.StatusOK, s.get(first+"ready"))
	s.awaitMetric(0, "gatekeeper_permits_in_use")

	s.electric.Freeze()
	blocker := s.rushFor(1, first+"blocker")
	must(t, s.electric.Await(patience(t), func(stats sim.Stats) bool { return stats.Pending == 1 }))
	expectStatus(t, "no handle, and the shape exists", http.StatusOK, s.get(first+"ready"))
	expectStatus(t, "its current handle", http.StatusOK, s.get(resume(ready)))
	expectStatus(t, "a stale handle, and the shape exists", http.StatusConflict, s.get(stale+"ready"))
	expectStatus(t, "no handle, and no shape", http.StatusServiceUnavailable, s.get(first+"absent"))
	expectStatus(t, "a handle, and no shape", http.StatusServiceUnavailable, s.get(stale+"absent"))
	expect(t, "snapshots started while initial is full", s.electric.Stats().Started, 1)
	expect(t, "refusals of initial", s.metric("gatekeeper_refused_total", "class=initial", "reason=full"), 2)

	s.electric.Thaw()
	expectStatus(t, "the creation that held the permit", http.StatusOK, blocker()...)
	s.awaitMetric(0, "gatekeeper_permits_in_use")
	expectStatus(t, "a handle and no shape, once initial is free", http.StatusConflict, s.get(stale+"absent"))
}

func TestStaleHandlesArePacedThoughHalfTheClientsLeave(t *testing.T) {
	const shapes, limit = 400, 20
	tables := sim.Tables(shapes)
	contexts, hangUps := make([]context.Context, shapes), make([]context.CancelFunc, shapes)
	for i := range shapes {
		contexts[i], hangUps[i] = context.WithCancel(t.Context())
	}
	// They leave at the worst time: when their shape is about to be created.
	leave := func(r *http.Request) {
		if i := slices.Index(tables, r.URL.Query().Get("table")); i%2 == 1 {
			hangUps[i]()
		}
	}
	s := newStack(t, sim.Options{Snapshot: sim.Snapshot{Time: 50 * time.Millisecond}, OnRequest: leave},
		fmt.Sprint("INITIAL_LIMIT=", limit), fmt.Sprint("INITIAL_LIMIT_MIN=", limit))

	answers := s.rush(shapes, func(i int) answer { return s.send(contexts[i], http.MethodGet, stale+tables[i], "") })()
	var stayed []answer
	for i := 0; i < shapes; i += 2 {
		stayed = append(stayed, answers[i])
	}
	expectStatus(t, "clients that stayed", http.StatusConflict, stayed...)
	must(t, s.electric.Await(patience(t), func(stats sim.Stats) bool { return stats.Done == shapes }))
	expectWithin(t, "snapshots pending at once", s.electric.Stats().PeakPending, 2, limit)
}

func TestFirstRequestsForOneShapeTakeOnePermit(t *testing.T) {
	const clients = 1000
	s := newStack(t, sim.Options{}, "COLLAPSE=false") // or only one would reach the gate
	s.electric.Freeze()
	answers := s.rushFor(clients, first+"todos")
	s.awaitMetric(clients-1, "gatekeeper_waiters", "class=initial")
	s.electric.Thaw()

	expectStatus(t, "first requests", http.StatusOK, answers()...)
	expect(t, "initial permits", s.metric("gatekeeper_admitted_total", "class=initial"), 1)
	expect(t, "snapshots", s.electric.Stats().Started, 1)
}

func TestALeaderWithAWrongSecretHarmsNobody(t *testing.T) {
	for name, query := range map[string]string{"new": first + "todos", "with a stale handle": stale + "todos"} {
		t.Run(name, func(t *testing.T) {
			const followers = 100
			followed, release := context.WithCancel(t.Context())
			defer release()
			hold := func(r *http.Request) {
				if strings.Contains(r.URL.RawQuery, "wrong") {
					<-followed.Done()
				}
			}
			s := newStack(t, sim.Options{Secret: "right", OnRequest: hold}, "COLLAPSE=false")

			leader := s.rushFor(1, query+"&secret=wrong")
			s.awaitMetric(1, "gatekeeper_permits_in_use", "class=initial")
			others := s.rushFor(followers, first+"todos")
			s.awaitMetric(followers, "gatekeeper_waiters", "class=initial")
			release()

			expectStatus(t, "the leader", http.StatusUnauthorized, leader()...)
			expectStatus(t, "its followers", http.StatusOK, others()...)
			expect(t, "initial permits", s.metric("gatekeeper_admitted_total", "class=initial"), 2)
			expectStatus(t, "the wrong secret, once the shape is ready", http.StatusUnauthorized, s.get(query+"&secret=wrong"))
			expectStatus(t, "the right one after that", http.StatusOK, s.get(first+"todos"))
			expect(t, "initial permits in the end", s.metric("gatekeeper_admitted_total", "class=initial"), 2)
		})
	}
}

// Served one at a time, these clients would need 50 s, and be refused after 20.
func TestEveryClientOfARejectedShapeGetsTheUpstreamsAnswer(t *testing.T) {
	for name, query := range map[string]string{"new": first + "typo", "with a stale handle": stale + "typo"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			slowly := func(*http.Request) { time.Sleep(50 * time.Millisecond) }
			s := newStack(t, sim.Options{Snapshot: sim.Snapshot{Reject: true}, OnRequest: slowly})
			answers := s.rushFor(1000, query)()
			expectStatus(t, "clients", http.StatusBadRequest, answers...)
			expect(t, "the body", answers[0].body, newUser(t, s.server.URL, "").get(query).body)
		})
	}
}

func TestAFreshGateParksTheClientsOfShapesThatExist(t *testing.T) {
	const shapes = 2000
	s := newStack(t, sim.Options{})
	crowd := s.crowd(s.electric.Seed(sim.Tables(shapes)...))
	s.awaitParked(shapes)

	expect(t, "errors seen by clients", crowd.Stats().Errors, 0)
	expect(t, "refusals", s.metric("gatekeeper_refused_total"), 0)
	expect(t, "initial permits in use", s.metric("gatekeeper_permits_in_use", "class=initial"), 0)
	expect(t, "existing permits in use", s.metric("gatekeeper_permits_in_use", "class=existing"), shapes)
	expect(t, "snapshots", s.electric.Stats().Started, 0)
	expect(t, "epoch", s.status().Epoch, 0)
}
