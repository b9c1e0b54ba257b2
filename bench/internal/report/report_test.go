package report_test

import (
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/gatekeeper/gatekeeper/bench/internal/report"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const cpu report.Figure = "CPU"

func render(measured map[string][]float64, targets ...report.Target) (table, verdicts string) {
	results := make(report.Results)
	for peer, values := range measured {
		for _, v := range values {
			results.Add("read", peer, report.Run{Figures: map[report.Figure]float64{cpu: v}})
		}
	}
	c := report.Case{Name: "read", Peers: []string{report.Subject, "a", "b"}, Targets: targets}
	t := report.Table{Columns: []report.Figure{cpu, "Unmeasured"}, Cases: []report.Case{c}}
	return t.Markdown(results), t.Verdicts(results)
}

func TestRatiosAreTakenWithinARoundAgainstItsBestPeer(t *testing.T) {
	got, _ := render(
		map[string][]float64{report.Subject: {10, 30, 20}, "a": {20, 100, 80}, "b": {4000, 50, 4000}},
		report.Relative("Ratio", cpu, 0.5, "a", "b"))
	want := strings.ReplaceAll(`
| Case   | Through        | Runs |                 CPU |               Ratio |
|--------|----------------|-----:|--------------------:|--------------------:|
| 'read' | **gatekeeper** |    3 |       20 (10 to 30) | 0.50 (0.25 to 0.60) |
|        | a              |    3 |      80 (20 to 100) |                     |
|        | b              |    3 | 4,000 (50 to 4,000) |                     |
`[1:], "'", "`")
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestVerdicts(t *testing.T) {
	measured := map[string][]float64{report.Subject: {1, 2, 9}, "b": {0}}
	for want, target := range map[string]report.Target{
		"read: met":                    report.Typically(cpu, 2),
		"missed: CPU 2 > 1.50":         report.Typically(cpu, 1.5),
		"missed: CPU, worst run 9 > 2": report.Always(cpu, 2),
		"missed: Ratio +Inf > 1":       report.Relative("Ratio", cpu, 1, "b"),
		"not judged: Ratio":            report.Relative("Ratio", cpu, 1, "a"),
		"not judged: Unmeasured":       report.Typically("Unmeasured", 1),
	} {
		if _, got := render(measured, target); !strings.Contains(got, want) {
			t.Errorf("got\n%swant %q in it", got, want)
		}
	}
}

func TestSpliceReplacesOnlyItsOwnTable(t *testing.T) {
	const doc = "<!-- bench:a -->\nA\n<!-- /bench -->\ntext\n<!-- bench:b -->\nB\n<!-- /bench -->\n"
	got, err := report.Splice(doc, "a", "new\n")
	if want := strings.Replace(doc, "A\n", "\nnew\n\n", 1); err != nil || got != want {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
	if _, err := report.Splice(doc, "c", ""); err == nil {
		t.Error("got no error for a table without markers")
	}
}
