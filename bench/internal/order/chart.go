package order

import (
	"fmt"
	"io"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
)

// Chart draws, as SVG, each peer's median run of the [Headline] scenario.
func Chart(w io.Writer, runs report.Runs) error {
	s := Named(Headline)
	load := s.draw(newRand(seed))
	floor, _ := load.floor(s.pool)
	c := report.Chart{
		Title: "The most users first",
		Subtitle: fmt.Sprintf("Simulated Electric: %s users on %s shapes of unequal cost, all lost in a redeploy",
			report.Number(float64(len(load.users))), report.Number(float64(len(load.costs)))),
		Floor: floor.Seconds(),
	}
	for _, name := range s.Peers {
		if len(runs[name]) == 0 {
			continue
		}
		run := runs.MedianRun(name, mean)
		c.Lines = append(c.Lines, report.Line{
			Name: peer.Title(name), Curve: run.Curve, Headline: fmt.Sprintf("%.1f s", run.Figures[mean]),
			Notes: [2]string{"out of sync, on average", report.Number(run.Figures[failed]) + " failed snapshots"},
		})
	}
	return c.Write(w)
}
