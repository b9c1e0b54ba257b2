package handover

import (
	"testing"

	"github.com/gatekeeper/gatekeeper/protocol"
)

type handle string

func (h handle) Known() bool           { return h != "" }
func (h handle) Has(other string) bool { return h.Known() && string(h) == other }

func TestRoute(t *testing.T) {
	type request = protocol.Request
	var (
		poll   = request{Handle: "old", Lasting: true}
		subset = request{Handle: "old", Kind: protocol.Subset}
		first  = request{Fresh: true}
		other  = request{Handle: "other"}
	)
	at := func(stage stage, edits ...func(*situation)) situation {
		s := situation{mode: Separate, stage: stage, old: handle("old"), target: handle("new")}
		for _, edit := range edits {
			edit(&s)
		}
		return s
	}
	var (
		waiting       = func(s *situation) { s.waiting = true }
		oldDown       = func(s *situation) { s.oldHealth = protocol.Down }
		targetDown    = func(s *situation) { s.targetHealth = protocol.Down }
		oldUnknown    = func(s *situation) { s.old = handle("") }
		targetUnknown = func(s *situation) { s.target = handle("") }
		shared        = func(s *situation) { s.mode, s.targetHealth, s.target = Shared, protocol.ReadOnly, s.old }
	)
	for _, tc := range []struct {
		name string
		at   situation
		r    request
		want Side
	}{
		{"an untried target gets nobody", at(untried), request{Expired: "old", Fresh: true}, Old},
		{"warming moves no poll", at(warming), poll, Old},
		{"warming moves no newcomer", at(warming), first, Old},
		{"warming moves no stale client", at(warming), other, Old},
		{"a client that has moved stays moved", at(warming), request{Expired: "old", Fresh: true}, Target},
		{"so does one that began on the target", at(warming), request{Handle: "new"}, Target},
		{"ready is not moving", at(ready), poll, Old},
		{"when ready, an unknown handle may be the target's", at(ready, oldUnknown, targetUnknown), other, Target},
		{"a poll waits for its turn", at(moving, waiting), poll, Old},
		{"and then moves", at(moving), poll, Target},
		{"but not to a target that is down", at(moving, targetDown), poll, Old},
		{"a newcomer begins on the target", at(moving, waiting), first, Target},
		{"unless it has seen the target's handle expire", at(moving), request{Expired: "new", Fresh: true}, Old},
		{"a stale client downloads once", at(moving, waiting), other, Target},
		{"a handle that is not the target's may be the old one's", at(moving, oldUnknown), other, Old},
		{"a subset has no turn", at(moving), subset, Old},
		{"a subset's unknown handle is tried on the old one first", at(moving, oldUnknown, targetUnknown), subset, Old},
		{"a subset stays after the move", at(moved), subset, Old},
		{"also on a replica that never saw its shape there", at(moved, oldUnknown), subset, Old},
		{"until the old one stops", at(moved, oldDown), subset, Target},
		{"nobody downloads under a handle that has expired", at(moved), request{Expired: "new", Fresh: true}, Old},
		{"nor when the switch is given up", at(returned), request{Expired: "old", Fresh: true}, Target},
		{"which sends all others back", at(returned), request{Expired: "old", Handle: "new"}, Old},
		{"standby serves from the old one", at(moving, shared), poll, Old},
		{"and from the target when that stops", at(moving, shared, oldDown), poll, Target},
	} {
		if got := tc.at.route(tc.r); got != tc.want {
			t.Errorf("%s: got side %d, want %d", tc.name, got, tc.want)
		}
	}
}
