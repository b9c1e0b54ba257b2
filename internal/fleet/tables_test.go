package fleet

import (
	"fmt"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
)

func (r *replica) changeTables(edit func(admission.Tables)) {
	tables := admission.Tables{Priorities: map[string]admission.Priority{}, Limits: map[string]int{}}
	current := r.gate.Tables()
	maps.Copy(tables.Priorities, current.Priorities)
	maps.Copy(tables.Limits, current.Limits)
	edit(tables)
	if err := r.gate.SetTables(tables); err != nil {
		r.world.t.Fatal(err)
	}
}

func wantTables(t *testing.T, want string, replicas ...*replica) {
	t.Helper()
	for i, r := range replicas {
		if got := fmt.Sprint(r.gate.Tables()); got != want {
			t.Errorf("replica %d has tables %s, want %s", i, got, want)
		}
	}
}

func TestTableLimitIsATotal(t *testing.T) {
	for _, limit := range []int{1, 4, 9} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, 24)
			w.tables.Limits = map[string]int{"events": limit}
			fleet := w.settled(3)
			fleet[0].load(12)
			time.Sleep(5 * time.Second)
			fleet[1].load(12)
			fleet[2].load(12)
			time.Sleep(30 * time.Second)
			if got := w.takePeak(); got != limit {
				t.Errorf("%d creations were pending at once, want the limit of %d", got, limit)
			}
			for i, r := range fleet {
				if r.served.Load() == 0 {
					t.Errorf("with a limit of %d, replica %d served nobody", limit, i)
				}
			}
		})
	}
}

func TestTableLimitThatIsSetLiveHoldsUntilItIsLifted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 24)
		fleet := w.settled(3)
		for _, r := range fleet {
			r.load(12)
		}
		fleet[0].changeTables(func(t admission.Tables) { t.Limits["Events"] = 3 })
		time.Sleep(2 * time.Second)
		w.takePeak()
		w.db.down.Store(true)
		time.Sleep(10 * time.Second)
		w.db.down.Store(false)
		time.Sleep(10 * time.Second)
		w.wantPeak(3)

		fleet[1].changeTables(func(t admission.Tables) { clear(t.Limits) })
		time.Sleep(2 * time.Second)
		if got := w.takePeak(); got != 24 || len(w.db.limits) != 0 {
			t.Errorf("got %d creations at once and the overrides %v, want 24 and none", got, w.db.limits)
		}
	})
}

func TestTableSettingsReachAllAndLastUntilTheirSettingChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 24)
		w.tables = admission.Tables{Limits: map[string]int{"events": 4, "audit": 2}}
		fleet := w.settled(3)
		fleet[0].changeTables(func(t admission.Tables) { t.Priorities["Todos"] = admission.High })
		fleet[1].changeTables(func(t admission.Tables) { t.Limits["public.events"] = 6 })
		fleet[2].changeTables(func(t admission.Tables) { delete(t.Limits, "public.audit") })
		time.Sleep(time.Second)
		const want = "{map[public.todos:high] map[public.events:6]}"
		wantTables(t, want, fleet...)
		for _, r := range fleet {
			r.stop()
		}
		restarted := w.join()
		wantTables(t, want, restarted)
		restarted.stop()

		w.tables.Limits["events"] = 5
		wantTables(t, "{map[public.todos:high] map[public.events:5]}", w.join())
	})
}
