package e2e

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// perTable is how many clients share each table's requests.
const perTable = 4

// bodyMishaps names a table after each mishap that hits a body.
func bodyMishaps() map[string]sim.Mishap {
	return map[string]sim.Mishap{
		"stalled": sim.StalledBody, "cut": sim.CutBody, "unframed": sim.UnframedCut, "hidden": sim.HiddenCut,
	}
}

func TestElectricsClientsOutliveAnothersSpoiledSnapshot(t *testing.T) {
	t.Parallel()
	spoilSnapshots(newStack(t, sim.Options{}), bodyMishaps())
}

// By default nginx asks in HTTP/1.0, where a cut looks like the body's end. It then
// passes the fragment on as if that were whole.
func TestElectricsClientsOutliveASnapshotCutBehindNginx(t *testing.T) {
	t.Parallel()
	s := &stack{electric: sim.New(sim.Options{})}
	s.server = serveElectric(t, s.electric, s.electric)
	s.user, s.gate = newGate(t, bareNginx(t, s.server.URL), "")
	spoilSnapshots(s, map[string]sim.Mishap{"cut": sim.CutBody, "unframed": sim.UnframedCut})
}

// spoilSnapshots has a mishap hit the first download of each table while other clients
// follow it. Those must sync, and so must the clients that come later.
func spoilSnapshots(s *stack, mishaps map[string]sim.Mishap) {
	t, tables := s.t, slices.Sorted(maps.Keys(mishaps))
	for table, mishap := range mishaps {
		s.electric.Strike(sim.Shape{Table: table}, mishap)
	}
	s.electric.Freeze()
	runClients(t, s.url, clientsOf(clientPlan{MayFail: true}, 1, tables...))
	must(t, s.electric.Await(patience(t), func(stats sim.Stats) bool { return stats.Pending == len(tables) }))
	followers := runClients(t, s.url, clientsOf(clientPlan{}, perTable, tables...))
	s.awaitMetric(perTable*len(tables), "gatekeeper_collapse_followers")
	s.electric.Thaw()
	followers.awaitTables(s.electric)

	newcomers := runClients(t, s.url, clientsOf(clientPlan{}, 1, tables...))
	newcomers.awaitTables(s.electric)
	s.electric.Change(tables...)
	followers.awaitTables(s.electric)
	newcomers.awaitTables(s.electric)
	expect(t, "mishaps", s.electric.Stats().Mishaps, len(tables))
	expect(t, "snapshots started", s.electric.Stats().Started, len(tables))
}

func TestElectricsClientsOutliveALostOrSpoiledPoll(t *testing.T) {
	t.Parallel()
	// The gate calls a poll off after 25 s. A client does so itself after 45 s.
	const beforeWatchdog = 40 * time.Second
	s, mishaps := newStack(t, sim.Options{}), bodyMishaps()
	spoiled := slices.Sorted(maps.Keys(mishaps))
	tables := append([]string{"lost"}, spoiled...)
	ofSpoiled := runClients(t, s.url, clientsOf(clientPlan{MayFail: true}, perTable, spoiled...))
	ofSpoiled.awaitTables(s.electric)
	ofLost := runClients(t, s.url, clientsOf(clientPlan{}, perTable, "lost"))
	ofLost.awaitTables(s.electric)
	s.awaitMetric((perTable-1)*len(tables), "gatekeeper_collapse_followers")
	s.awaitParked(len(tables))

	mishaps["lost"] = sim.LostPoll
	for table, mishap := range mishaps {
		s.electric.Strike(sim.Shape{Table: table}, mishap)
	}
	s.electric.Change(tables...)
	written := time.Now()
	must(t, s.electric.Await(patience(t), func(stats sim.Stats) bool { return stats.Mishaps == len(tables) }))

	time.Sleep(keptAnswerLife)
	newcomers := runClients(t, s.url, clientsOf(clientPlan{}, 1, tables...))
	newcomers.expectCurrentAtOnce(s.electric, newcomers.table)
	ofSpoiled.awaitAllBut(1, s.electric, ofSpoiled.table)
	ofLost.awaitTables(s.electric)
	expectSooner(t, "the write after a lost poll", written, beforeWatchdog)
}
