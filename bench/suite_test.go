package main

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/gatekeeper/gatekeeper/bench/internal/cost"
	"github.com/gatekeeper/gatekeeper/bench/internal/harm"
	"github.com/gatekeeper/gatekeeper/bench/internal/herd"
	"github.com/gatekeeper/gatekeeper/bench/internal/order"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	"github.com/gatekeeper/gatekeeper/bench/internal/scale"
	"github.com/gatekeeper/gatekeeper/bench/internal/share"
	"github.com/gatekeeper/gatekeeper/bench/internal/switchover"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestChoosingCases(t *testing.T) {
	for _, c := range []struct{ cases, peers, want string }{
		{"Mixed, pool96-*", "gatekeeper", "mixed pool96-1s pool96-3s"},
		{"spread", "gatekeeper", "backlog-1s backlog-20s"},
		{"switch*", "none", "switch switch-tenth"},
		{"mixed,mxied", "gatekeeper", `no case matches "mxied"; see -help`},
		{"mixed", "envoy", `no peer matches "envoy"; see -help`},
		{"healthy", "none", "none of those cases has one of those peers; see -help"},
	} {
		s := newSuite("herd", herd.Tables())
		s.cases, s.peers = c.cases, c.peers
		err := s.choose()
		got := strings.Join(slices.Sorted(maps.Keys(s.chosen)), " ")
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("-cases %q -peers %q: got %q, want %q", c.cases, c.peers, got, c.want)
		}
	}
}

func TestDocsShowTheRecordedResults(t *testing.T) {
	for _, c := range []struct {
		command, page string
		tables        []report.Table
	}{
		{"herd", "benchmarks.md", herd.Tables()},
		{"harm", "benchmarks.md", harm.Tables()},
		{"cost", "benchmarks.md", cost.Tables()},
		{"scale", "benchmarks.md", scale.Tables()},
		{"order", "fairness.md", order.Tables()},
		{"share", "collapsing.md", share.Tables()},
		{"switch", "switching.md", switchover.Tables()},
	} {
		doc, err := os.ReadFile("../docs/" + c.page)
		if err != nil {
			t.Fatal(err)
		}
		recorded, err := report.Load("results/" + c.command + ".json")
		if err != nil {
			t.Fatal(err)
		}
		for _, table := range c.tables {
			text := table.Markdown(recorded)
			if want, err := report.Splice(string(doc), table.Name, text); text != "" && (err != nil || want != string(doc)) {
				t.Errorf("the table %q is not that of the record (%v); run go run ./bench %s -write", table.Name, err, c.command)
			}
		}
	}
}
