package report

import (
	_ "embed"
	"fmt"
	"io"
	"math"
	"slices"
	"text/template"
)

//go:embed chart.svg.tmpl
var chartTemplate string

// A Chart shows the share of clients that have recovered, over time.
type Chart struct {
	Title, Subtitle string
	Floor           float64 // the seconds that the database needs
	Lines           []Line  // at most five
}

// A Line is one peer in a [Chart], with its entry in the legend.
type Line struct {
	Name     string
	Curve    []float64 // as [Curve] returns it
	Headline string
	Notes    [2]string
}

// Curve returns the seconds by which each further hundredth of the clients had
// recovered, given the time of each.
func Curve(seconds []float64) []float64 {
	curve := make([]float64, 100)
	for i := range curve {
		curve[i] = math.Round(100*Quantile(seconds, float64(i+1)/100)) / 100
	}
	return curve
}

// A layout is a chart in pixels.
type layout struct {
	Chart
	Left, Right, Top, Bottom int // of the plot
	Rows, Columns            []mark
	FloorMark                mark
	Strokes                  []stroke
}

// A mark is a labelled position on an axis.
type mark struct {
	At    int
	Label string
}

type stroke struct {
	Line
	Index, End, Legend int
	Width              float64
	Points             string
}

// Write draws the chart as SVG.
func (c Chart) Write(w io.Writer) error {
	l := layout{Chart: c, Left: 68, Right: 608, Top: 100, Bottom: 376}
	span := c.Floor
	for _, line := range c.Lines {
		span = max(span, slices.Max(line.Curve))
	}
	step := 5 * math.Ceil(span/40)
	span = step * math.Ceil(span/step)
	x := func(seconds float64) float64 { return float64(l.Left) + float64(l.Right-l.Left)*max(seconds, 0)/span }
	y := func(percent int) float64 { return float64(l.Bottom) - float64((l.Bottom-l.Top)*percent)/100 }

	for percent := 0; percent <= 100; percent += 25 {
		l.Rows = append(l.Rows, mark{int(y(percent)), fmt.Sprint(percent, "%")})
	}
	for seconds := 0.0; seconds <= span; seconds += step {
		l.Columns = append(l.Columns, mark{int(x(seconds)), fmt.Sprint(seconds, " s")})
	}
	l.FloorMark = mark{int(x(c.Floor)), "the database needs " + Number(c.Floor) + " s"}

	for i, line := range c.Lines {
		s := stroke{
			Line: line, Index: i, Width: 1.75, End: int(x(slices.Max(line.Curve))), Legend: l.Top + 4 + 62*i,
			Points: fmt.Sprint(l.Left, ",", l.Bottom),
		}
		if line.Name == Subject {
			s.Width = 3.5
		}
		for percent, seconds := range line.Curve {
			s.Points += fmt.Sprintf(" %.1f,%.1f", x(seconds), y(percent+1))
		}
		l.Strokes = append(l.Strokes, s)
	}
	slices.Reverse(l.Strokes) // The first is drawn last, on top.
	return template.Must(template.New("chart").Parse(chartTemplate)).Execute(w, l)
}
