package herd

import (
	"fmt"
	"io"
	"slices"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
)

// Chart draws, as SVG, each peer's median run of the [Headline] scenario.
func Chart(w io.Writer, runs report.Runs) error {
	s := Named(Headline)
	_, floor := s.lost()
	c := report.Chart{
		Title: "Clients back in sync after a redeploy",
		Subtitle: fmt.Sprintf("Simulated Electric: %s shapes lost, %v a snapshot, %d database connections",
			report.Number(float64(s.shapes)), s.snapshot(0), s.pool),
		Floor: floor.Seconds(),
	}
	for _, name := range s.Peers {
		if len(runs[name]) == 0 {
			continue
		}
		run := runs.MedianRun(name, overFloor)
		c.Lines = append(c.Lines, report.Line{
			Name: peer.Title(name), Curve: run.Curve, Headline: fmt.Sprintf("%.1f s", slices.Max(run.Curve)),
			Notes: [2]string{
				report.Number(run.Figures[failed]) + " failed snapshots",
				report.Number(run.Figures[errorsSeen]) + " client errors",
			},
		})
	}
	return c.Write(w)
}
