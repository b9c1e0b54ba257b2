package herd

import (
	"bytes"
	"encoding/xml"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTrialTimesOnlyTheShapesThatWereLost(t *testing.T) {
	s := Scenario{
		play: (*trial).recovery, lose: (*trial).switchBackend, balancer: true, cold: true,
		shapes: 40, loseEvery: 10, pool: 2, snapshot: each(50 * time.Millisecond),
	}.as("", Headline)
	if lost, floor := s.lost(); len(lost) != 4 || floor != 100*time.Millisecond {
		t.Fatalf("got %v and a floor of %v, want 4 tables and 100ms", lost, floor)
	}
	run, err := s.Play(t.Context(), peer.Direct, Options{})
	if err != nil {
		t.Fatal(err)
	}
	if got := run.Figures; got[leftBehind] != 0 || got[failed] != 0 || got[peakPending] > 4 || len(run.Curve) != 100 {
		t.Errorf("got %+v, want four shapes recovered, and their curve", run)
	}
}

func TestChartShowsTheMedianRun(t *testing.T) {
	taking := func(seconds float64) report.Run {
		return report.Run{Figures: figures{overFloor: seconds / 25}, Curve: slices.Repeat([]float64{seconds}, 100)}
	}
	var svg bytes.Buffer
	if err := Chart(&svg, report.Runs{peer.Gatekeeper: {taking(27), taking(25), taking(26)}}); err != nil {
		t.Fatal(err)
	}
	var parsed struct {
		Description string `xml:"desc"`
	}
	if err := xml.Unmarshal(svg.Bytes(), &parsed); err != nil {
		t.Fatal(err)
	}
	if got, want := parsed.Description, "gatekeeper: 26.0 s, 0 failed snapshots, 0 client errors. "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
