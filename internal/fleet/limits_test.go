package fleet

import (
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
)

func wantLimits(t *testing.T, want admission.Limits, replicas ...*replica) {
	t.Helper()
	for i, r := range replicas {
		if got := r.gate.Limits(); got != want {
			t.Errorf("replica %d has limits %+v, want %+v", i, got, want)
		}
	}
}

func TestEveryLimitHasAName(t *testing.T) {
	limits := admission.DefaultLimits()
	if got, want := len(byName(limits)), reflect.TypeFor[admission.Limits]().NumField(); got != want {
		t.Errorf("%d limits have a name, want %d", got, want)
	}
	if got := fromNames(byName(limits)); got != limits {
		t.Errorf("got %+v, want %+v", got, limits)
	}
}

func TestLiveChangesReachAllAndOutliveARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 24)
		fleet := w.settled(3)
		fleet[0].change(func(l *admission.Limits) { l.Initial = 12 })
		fleet[1].change(func(l *admission.Limits) { l.MaxWait = 0 })
		time.Sleep(time.Second)
		want := w.limits
		want.Initial, want.MaxWait = 12, 0
		wantLimits(t, want, fleet...)
		wantShares(t, fleet, 4, 4, 4)

		fleet[2].change(func(l *admission.Limits) { l.Subset = 9 })
		for _, r := range []*replica{fleet[2], fleet[1], fleet[0]} {
			r.stop()
		}
		want.Subset = 9
		wantLimits(t, want, w.join())
	})
}

func TestChangeMadeWithoutTheDatabaseIsAnnouncedLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 24)
		fleet := w.settled(2)
		w.db.down.Store(true)
		fleet[0].change(func(l *admission.Limits) { l.Initial = 6 })
		time.Sleep(time.Minute)
		wantShares(t, fleet, 3, 12)
		w.db.down.Store(false)
		time.Sleep(time.Second)
		wantShares(t, fleet, 3, 3)
	})
}

func TestNewSettingEndsALiveChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 24)
		old := w.join()
		old.change(func(l *admission.Limits) { l.Initial, l.Subset = 6, 9 })
		time.Sleep(time.Second)

		w.limits.Initial = 100
		fleet := []*replica{old, w.join()}
		time.Sleep(2 * time.Second)
		wantShares(t, fleet, 12, 12) // the lower setting counts while both run

		old.stop()
		time.Sleep(time.Second)
		wantShares(t, fleet, 0, 100)
		want := w.limits
		want.Subset = 9
		wantLimits(t, want, fleet[1])
	})
}
