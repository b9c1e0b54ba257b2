package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	chi "github.com/go-chi/chi/v5/middleware"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// tokenSlot is how often a client makes a new token. Each lives for one or two slots.
const tokenSlot = 3 * time.Second

// An authorizedStack has an authorizer between the gate and Electric, and counts its 401s.
type authorizedStack struct {
	*stack
	authorizer *sim.Authorizer
	// The user eve is the one whom tests revoke. Any other 401 is for an expired token.
	toEve, toOthers atomic.Int32
}

func newAuthorizedStack(t *testing.T) *authorizedStack {
	s := &authorizedStack{stack: &stack{electric: sim.New(sim.Options{})}}
	s.authorizer = sim.NewAuthorizer(s.electric)
	s.server = serveElectric(t, s.electric, s)
	s.user, s.gate = newGate(t, s.server.URL, "")
	return s
}

func (s *authorizedStack) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer := chi.NewWrapResponseWriter(w, r.ProtoMajor)
	s.authorizer.ServeHTTP(answer, r)
	switch {
	case answer.Status() != http.StatusUnauthorized:
	case strings.HasSuffix(r.Header.Get("Authorization"), ".eve"):
		s.toEve.Add(1)
	default:
		s.toOthers.Add(1)
	}
}

func TestElectricsClientsOutliveTheirTokens(t *testing.T) {
	t.Parallel()
	// Each fault keeps a request at the gate until its token has expired.
	faults := map[string]func(s *stack, tables []string){
		"paused": func(s *stack, tables []string) {
			s.order("pause")
			s.electric.Change(tables...) // This ends the polls, and only a cut ends the streams.
			must(s.t, s.electric.Await(patience(s.t), func(stats sim.Stats) bool { return stats.Parked <= len(tables)/2 }))
			s.server.CloseConnections()
			time.Sleep(3 * tokenSlot)
			s.order("resume")
		},
		"upstream away": func(s *stack, _ []string) {
			s.server.Disconnect()
			time.Sleep(3 * tokenSlot)
			must(s.t, s.server.Reconnect())
		},
		"poll lost": func(s *stack, tables []string) {
			for _, table := range tables {
				s.electric.Strike(sim.Shape{Table: table}, sim.LostPoll)
			}
		},
	}
	// These mostly wait, so they run at once however few parallel tests are allowed.
	var running sync.WaitGroup
	for name, fault := range faults {
		running.Go(func() { t.Run(name, func(t *testing.T) { expireTokens(newAuthorizedStack(t), fault) }) })
	}
	running.Wait()
}

// expireTokens takes two users through a fault, each by polls and by SSE. One of them is
// revoked as it begins.
func expireTokens(s *authorizedStack, fault func(s *stack, tables []string)) {
	t, tables := s.t, []string{"ann_poll", "ann_sse", "eve_poll", "eve_sse"}
	join := func(user string, pollers int) *clientCopies {
		plan := clientPlan{User: user, TokenSlot: tokenSlot.Milliseconds(), MayFail: user == "eve"}
		plans := clientsOf(plan, pollers, user+"_poll")
		plan.Table, plan.SSE = user+"_sse", true
		copies := runClients(t, s.url, append(plans, plan))
		copies.awaitTables(s.electric)
		return copies
	}
	ann, eve := join("ann", perTable), join("eve", 1)
	awaitHeld(t, s.gate, len(ann.plans)+len(eve.plans))
	must(t, s.electric.Await(patience(t), func(stats sim.Stats) bool { return stats.Parked >= len(tables) }))

	s.authorizer.Revoke("eve")
	fault(s.stack, tables)
	s.electric.Change(tables...)
	ann.awaitTables(s.electric)
	if s.toOthers.Load() == 0 {
		t.Error("no token expired at the gate")
	}

	// The authorizer does not look at a stream that is open, so eve's must end first.
	s.electric.Heal()
	s.server.CloseConnections()
	s.electric.Change(tables...)
	ann.awaitTables(s.electric)
	gatetest.Eventually(t, func() error {
		if failed := eve.failed(); failed[0] != http.StatusUnauthorized || failed[1] != http.StatusUnauthorized {
			return fmt.Errorf("the revoked user's clients have given up on %v, want a 401 for both", failed)
		}
		return nil
	})
	t.Logf("401s: %d for expired tokens, and %d for the revoked user", s.toOthers.Load(), s.toEve.Load())
	expectWithin(t, "401s for the revoked user", int(s.toEve.Load()), 2, 20)
}

func TestElectricsClientsGetOnlyTheirCertificatesRows(t *testing.T) {
	t.Parallel()
	s := newAuthorizedStack(t)
	join := func(user string) (awaitOwnRows func()) {
		plan := clientPlan{Headers: map[string]string{sim.SubjectHeader: user}}
		copies := runClients(t, s.url, clientsOf(plan, perTable, "todos"))
		own := func(int) sim.Shape { return sim.OwnedBy("todos", user) }
		copies.expectCurrentAtOnce(s.electric, own)
		return func() { copies.await(s.electric, own) }
	}
	// The second user asks for the same URL as the first, whose answers are kept by then.
	awaitAnn := join("ann")
	awaitBob := join("bob")
	s.awaitMetric(2*(perTable-1), "gatekeeper_collapse_followers")
	s.electric.Database().Write(sim.OwnedBy("todos", "ann"), sim.OwnedBy("todos", "ann"), sim.OwnedBy("todos", "bob"))
	awaitAnn()
	awaitBob()
	expect(t, "shapes", s.electric.Stats().Shapes, 2)
}
