package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// A client keeps the first schema that it sees, and gives up on a null that this forbids.
func TestElectricsClientIsGivenTheNewSchema(t *testing.T) {
	t.Parallel()
	s := newStack(t, sim.Options{})
	tables := []string{"early", "late"}
	runClients(t, s.url, clientsOf(clientPlan{MayFail: true}, 1, tables...)).awaitTables(s.electric)
	s.awaitParked(len(tables))

	// One table has its null before the newcomer comes, and the other afterwards.
	db := s.electric.Database()
	db.DropNotNull("early")
	db.DropNotNull("late")
	db.WriteNull(sim.Shape{Table: "early"})
	time.Sleep(keptAnswerLife)
	newcomers := runClients(t, s.url, clientsOf(clientPlan{}, 1, tables...))
	newcomers.expectCurrentAtOnce(s.electric, newcomers.table)
	db.WriteNull(sim.Shape{Table: "late"})
	newcomers.awaitTables(s.electric)
}

func TestElectricsClientIsNotUpToDateBehindAPausedGate(t *testing.T) {
	t.Parallel()
	s := newStack(t, sim.Options{LongPoll: 2 * time.Second})
	resident := runClients(t, s.url, clientsOf(clientPlan{}, 1, "todos"))
	resident.awaitTables(s.electric)
	s.awaitParked(1)

	// The parked poll times out and the next is held, so the gate hears nothing of the write.
	s.order("pause")
	s.awaitMetric(1, "gatekeeper_waiters")
	s.electric.Change("todos")
	time.Sleep(keptAnswerLife)
	newcomer := runClients(t, s.url, clientsOf(clientPlan{}, 1, "todos"))
	gatetest.Eventually(t, func() error {
		if waiters := s.metric("gatekeeper_waiters"); waiters < 2 && newcomer.started() == 0 {
			return fmt.Errorf("the newcomer has no answer, and only %d requests wait", waiters)
		}
		return nil
	})
	s.order("resume")
	newcomer.expectCurrentAtOnce(s.electric, newcomer.table)
	resident.awaitTables(s.electric)
}

// Electric serves from its disk while it starts. It then drops its shapes, and does not
// tell the polls that it has parked meanwhile.
func TestElectricsClientsLeaveShapesThatAStartDrops(t *testing.T) {
	t.Parallel()
	const beforePollEnds = 12 * time.Second // A parked poll lasts 20 s.
	s, tables := newStack(t, sim.Options{}), sim.Tables(3)
	plans := append(clientsOf(clientPlan{}, perTable, tables[1:]...), clientPlan{Table: tables[0], SSE: true})
	copies := runClients(t, s.url, plans)
	copies.awaitTables(s.electric)
	s.awaitParked(len(tables))

	s.server.Close()
	s.awaitParked(0)
	s.electric.SetHealth(sim.Waiting) // The start lasts until the polls are back, on any machine.
	must(t, s.server.Start(sim.SlotLost))
	s.awaitParked(len(tables))
	s.electric.ResetStats()
	s.electric.SetHealth(sim.Active)
	active := time.Now()

	s.electric.Change(tables...)
	must(t, s.electric.Await(patience(t), func(stats sim.Stats) bool { return stats.Done == len(tables) }))
	copies.awaitTables(s.electric)
	expectSooner(t, "the write after the start", active, beforePollEnds)
}
