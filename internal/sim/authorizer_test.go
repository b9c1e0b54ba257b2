package sim_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

func TestTokensOfOneSlotAreTheSame(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, _ *sim.Electric) {
		first := sim.Token("ann", time.Minute)
		time.Sleep(59 * time.Second)
		equal(t, "within the slot", sim.Token("ann", time.Minute), first)
		time.Sleep(time.Second)
		equal(t, "differs in the next", sim.Token("ann", time.Minute) != first, true)
	})
}

func TestARevokedUserGetsNothingNew(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		front, start := sim.NewAuthorizer(e), time.Now()
		after := audited(t, e, front, sim.Client{Shape: shapeA, User: "ann", TokenLife: time.Second})
		time.Sleep(30 * time.Second)
		front.Revoke("ann")
		got := after(time.Minute)
		equal(t, "gave up", got.Fatal != nil, true)
		equal(t, "renewals", got.Renewals, 0)
		equal(t, "last poll served", got.LastServed.Live.Sub(start), 20*time.Second)
		equal(t, "last other request served", got.LastServed.NonLive.Sub(start), 0)
		expect(t, get(front, "table=a&offset=-1"), 200, 0)
	})
}

func TestWhichExpiredTokensAreRenewed(t *testing.T) {
	for name, c := range map[string]struct {
		live, sse, retried bool
		renewals           int
	}{
		"a snapshot":         {renewals: 1},
		"a stream":           {live: true, sse: true, renewals: 1},
		"a poll's retry":     {live: true, retried: true, renewals: 1},
		"a poll's first try": {live: true},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
				client, front, first := newcomer, sim.NewAuthorizer(e), make(chan struct{}, 1)
				if c.live {
					client = e.Seed("a")[0]
				}
				client.User, client.TokenLife, client.SSE = "ann", time.Second, c.sse
				first <- struct{}{}
				got := audited(t, e, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					select {
					case <-first:
						if c.retried {
							refuse("3", "{}")(w, r)
							return
						}
						time.Sleep(3 * time.Second)
					default:
					}
					front.ServeHTTP(w, r)
				}), client)(time.Minute)
				equal(t, "renewals", got.Renewals, c.renewals)
				equal(t, "gave up", got.Fatal != nil, c.renewals == 0)
			})
		})
	}
}

func TestTheSubjectDecidesTheWhereClause(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		own, header := sim.OwnedBy("a", "ann"), make(http.Header)
		header.Set(sim.SubjectHeader, "ann")
		after := audited(t, e, sim.NewAuthorizer(e), sim.Client{Shape: own, Asks: &sim.Shape{Table: "a", Where: "true"}, Header: header})
		e.Write(own, sim.OwnedBy("a", "bob"))
		equal(t, "has its own rows", slices.Equal(after(time.Second).Rows, e.Rows(own)), true)
	})
}
