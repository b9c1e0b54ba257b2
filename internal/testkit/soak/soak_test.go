package soak

import (
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

func TestMain(m *testing.M) { gatetest.Main(m) }

func TestShortSoak(t *testing.T) {
	gatetest.Full(t, "this test takes a minute")
	report, err := Run(t.Context(), Options{
		Binary: gatetest.Binary(t), Duration: 30 * time.Second, Clients: 150,
		Think: 100 * time.Millisecond, FaultEvery: time.Second, Seed: 1,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Log("\n", report)
	if err := report.Err(); err != nil {
		t.Error(err)
	}
	for _, r := range report {
		for _, event := range []Event{Verified, Refused, Cut, HungUp, Restarts, Disconnections, Migrations, Switches, Tunings, Interventions} {
			if r.Counts[event] == 0 {
				t.Errorf("%s: the run had no %s", r.Protocol, event)
			}
		}
	}
}
