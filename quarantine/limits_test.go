package quarantine_test

import (
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/quarantine"
)

func TestLimitsChangeLive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, quarantine.Options{})
		set := func(burst int, every time.Duration) {
			if err := r.policy.SetLimits(quarantine.Limits{Burst: burst, RefillEvery: every}); err != nil {
				t.Fatal(err)
			}
		}
		set(2, 0)
		r.want("ann", "broken", 500, 500, 429)
		set(4, 0)
		r.want("ann", "broken", 500, 500, 429)

		// She owes one token now, not four, and it comes at the new pace.
		set(1, time.Minute)
		time.Sleep(59 * time.Second)
		r.want("ann", "broken", 429)
		time.Sleep(time.Second)
		r.want("ann", "broken", 500, 429)

		set(0, 0)
		r.want("ann", "broken", 500)
		if got := r.policy.List(); len(got) != 0 {
			t.Errorf("list = %+v with the rule off", got)
		}
	})
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, o := range map[string]quarantine.Options{
		"Burst is -1":                {Limits: quarantine.Limits{Burst: -1}},
		"NewShapeRefillEvery is -1s": {Limits: quarantine.Limits{NewShapeRefillEvery: -time.Second}},
		"at most 100 years":          {Limits: quarantine.Limits{Burst: math.MaxInt}},
		"Capacity is -1":             {Capacity: -1},
		`"10.0.0.0/33"`:              {Exempt: []string{"10.0.0.0/33"}},
	} {
		if _, err := quarantine.New(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %s", err, want)
		}
	}
}

func TestBadLimitsChangeNothing(t *testing.T) {
	p := mustNew(t, advised)
	before := p.Limits()
	if err := p.SetLimits(quarantine.Limits{Burst: 5, NewShapeBurst: -1}); err == nil || p.Limits() != before {
		t.Errorf("got error %v and limits %+v, want an error and %+v", err, p.Limits(), before)
	}
}
