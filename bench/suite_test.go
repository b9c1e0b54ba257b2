package main

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/gatekeeper/gatekeeper/bench/internal/cost"
	"github.com/gatekeeper/gatekeeper/bench/internal/herd"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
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
	doc, err := os.ReadFile("../docs/benchmarks.md")
	if err != nil {
		t.Fatal(err)
	}
	for name, tables := range map[string][]report.Table{"herd": herd.Tables(), "cost": cost.Tables()} {
		recorded, err := report.Load("results/" + name + ".json")
		if err != nil {
			t.Fatal(err)
		}
		for _, table := range tables {
			if want, err := report.Splice(string(doc), table.Name, table.Markdown(recorded)); err != nil || want != string(doc) {
				t.Errorf("the table %q is not that of the record (%v); run go run ./bench %s -write", table.Name, err, name)
			}
		}
	}
}
