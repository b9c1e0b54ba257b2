package herd

import (
	"cmp"
	_ "embed"
	"fmt"
	"io"
	"math"
	"slices"
	"text/template"
	"time"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
)

//go:embed chart.svg.tmpl
var chartTemplate string

type chart struct {
	Left, Right, Top, Bottom int // of the plot
	Shapes                   string
	Snapshot                 time.Duration
	Pool                     int
	Rows, Columns            []mark
	Floor                    mark
	Lines                    []line
}

// A mark is a labelled position on an axis.
type mark struct {
	At    int
	Label string
}

type line struct {
	Index, End, Legend            int
	Width                         float64
	Points                        string
	Name, Seconds, Failed, Errors string
}

// Chart draws, as SVG, the share of clients recovered over time in each peer's
// median run of the [Headline] scenario.
func Chart(w io.Writer, runs report.Runs) error {
	scenarios := Scenarios()
	s := scenarios[slices.IndexFunc(scenarios, func(s Scenario) bool { return s.Name == Headline })]
	_, floor := s.lost()
	c := chart{Left: 68, Right: 608, Top: 100, Bottom: 376, Shapes: report.Number(float64(s.shapes)), Snapshot: s.snapshot(0), Pool: s.pool}

	span := floor.Seconds()
	medians := make(map[string]report.Run)
	for name, all := range runs {
		medians[name] = slices.SortedFunc(slices.Values(all), func(a, b report.Run) int {
			return cmp.Compare(a.Figures[overFloor], b.Figures[overFloor])
		})[len(all)/2]
		span = max(span, slices.Max(medians[name].Curve))
	}
	step := 10 * math.Ceil(span/80)
	span = step * math.Ceil(span/step)
	x := func(seconds float64) float64 { return float64(c.Left) + float64(c.Right-c.Left)*max(seconds, 0)/span }
	y := func(percent int) float64 { return float64(c.Bottom) - float64((c.Bottom-c.Top)*percent)/100 }

	for percent := 0; percent <= 100; percent += 25 {
		c.Rows = append(c.Rows, mark{int(y(percent)), fmt.Sprint(percent, "%")})
	}
	for seconds := 0.0; seconds <= span; seconds += step {
		c.Columns = append(c.Columns, mark{int(x(seconds)), fmt.Sprint(seconds, " s")})
	}
	c.Floor = mark{int(x(floor.Seconds())), fmt.Sprint("the database needs ", floor.Seconds(), " s")}

	names := map[string]string{peer.Direct: "no proxy", peer.HAProxy: "HAProxy", peer.HAProxyReplay: "HAProxy, replay"}
	for i, name := range s.Peers {
		run, ok := medians[name]
		if !ok {
			continue
		}
		last := slices.Max(run.Curve)
		l := line{
			Index: i, Width: 1.75, End: int(x(last)), Legend: c.Top + 4 + 62*len(c.Lines),
			Name: cmp.Or(names[name], name), Seconds: fmt.Sprintf("%.1f", last),
			Failed: report.Number(run.Figures[failed]), Errors: report.Number(run.Figures[errorsSeen]),
			Points: fmt.Sprint(c.Left, ",", c.Bottom),
		}
		if name == peer.Gatekeeper {
			l.Width = 3.5
		}
		for i, seconds := range run.Curve {
			l.Points += fmt.Sprintf(" %.1f,%.1f", x(seconds), y(i+1))
		}
		c.Lines = append(c.Lines, l)
	}
	slices.Reverse(c.Lines) // gatekeeper is drawn last, on top
	return template.Must(template.New("chart").Parse(chartTemplate)).Execute(w, c)
}
