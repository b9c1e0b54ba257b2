package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// A suite is what the commands share: choosing cases and peers, building
// gatekeeper, and showing and keeping results.
type suite struct {
	flags  *flag.FlagSet
	tables []report.Table
	page   string // the file under docs that has the tables

	cases, peers string // patterns
	runs         int
	binary       string
	settings     []string
	write        bool

	chosen map[string][]string // the peers to run, by case
	root   string
	temp   string
}

func newSuite(name string, tables []report.Table) *suite {
	s := &suite{flags: flag.NewFlagSet(name, flag.ContinueOnError), tables: tables, page: "benchmarks.md", chosen: make(map[string][]string)}
	s.flags.StringVar(&s.cases, "cases", "*", "cases or tables to run, as a comma-separated list of `patterns`")
	s.flags.StringVar(&s.peers, "peers", "*", "peers to run, as a comma-separated list of `patterns`; gatekeeper is one")
	s.flags.IntVar(&s.runs, "runs", 3, "measurements of each case")
	s.flags.StringVar(&s.binary, "binary", "", "gatekeeper's `path` (default: built from this checkout)")
	s.flags.BoolVar(&s.write, "write", false, "record the results in bench/results and docs")
	s.flags.Func("set", "a setting for gatekeeper, as `NAME=value`; may be repeated", func(setting string) error {
		s.settings = append(s.settings, setting)
		return nil
	})
	s.flags.Usage = func() {
		fmt.Fprintf(os.Stderr, "usage: go run ./bench %s [flags]\n\n", name)
		s.flags.PrintDefaults()
		fmt.Fprintln(os.Stderr, "\nTables, cases and peers:")
		for _, table := range tables {
			for _, c := range table.Cases {
				fmt.Fprintf(os.Stderr, "  %-9s %-16s %s\n", table.Name, c.Name, strings.Join(c.Peers, ","))
			}
		}
	}
	return s
}

// open reads the flags and builds gatekeeper. Call close also if it fails.
func (s *suite) open(ctx context.Context, args []string) (err error) {
	if err := s.flags.Parse(args); err != nil {
		return err
	}
	switch {
	case s.flags.NArg() > 0:
		return fmt.Errorf("unexpected %q; choose cases with -cases", s.flags.Arg(0))
	case s.runs < 1:
		return errors.New("-runs must be at least 1")
	case s.write && s.settings != nil:
		return errors.New("-write records default settings only; leave out -set")
	}
	if err := s.choose(); err != nil {
		return err
	}
	if s.root, err = gatetest.Root(ctx); err != nil {
		return err
	}
	if s.binary != "" {
		s.binary, err = filepath.Abs(s.binary)
		return err
	}
	if s.temp, err = os.MkdirTemp("", "gatekeeper-bench-"); err != nil {
		return err
	}
	s.binary, err = gatetest.Build(ctx, s.temp)
	return err
}

func (s *suite) close() { os.RemoveAll(s.temp) }

func (s *suite) choose() error {
	cases, peers := newFilter(s.cases), newFilter(s.peers)
	for _, table := range s.tables {
		for _, c := range table.Cases {
			// A name that is both a case and a table means the case.
			wanted := cases.match(c.Name)
			isCase := slices.ContainsFunc(table.Cases, func(c report.Case) bool { return c.Name == table.Name })
			wanted = !isCase && cases.match(table.Name) || wanted
			for _, name := range c.Peers {
				if !peers.match(name) || !wanted {
					continue
				}
				if err := peer.Installed(name); err != nil {
					return fmt.Errorf("%w; install it, or leave it out with -peers", err)
				}
				s.chosen[c.Name] = append(s.chosen[c.Name], name)
			}
		}
	}
	if err := errors.Join(cases.unused("case"), peers.unused("peer")); err != nil {
		return err
	}
	if len(s.chosen) == 0 {
		return errors.New("none of those cases has one of those peers; see -help")
	}
	return nil
}

// A filter is a set of patterns, each with whether it has matched yet.
type filter map[string]bool

func newFilter(list string) filter {
	f := make(filter)
	for pattern := range strings.SplitSeq(strings.ToLower(list), ",") {
		f[strings.TrimSpace(pattern)] = false
	}
	return f
}

func (f filter) match(name string) (found bool) {
	for pattern := range f {
		if ok, _ := path.Match(pattern, name); ok || pattern == "*" {
			f[pattern], found = true, true
		}
	}
	return found
}

func (f filter) unused(kind string) error {
	for pattern, used := range f {
		if !used {
			return fmt.Errorf("no %s matches %q; see -help", kind, pattern)
		}
	}
	return nil
}

func (s *suite) docs() string { return filepath.Join(s.root, "docs") }

func (s *suite) resultsPath() string {
	return filepath.Join(s.root, "bench", "results", s.flags.Name()+".json")
}

// publish prints and judges the fresh cases. With -write it also lays them over
// those on record, and rewrites the tables in the docs.
func (s *suite) publish(fresh, recorded report.Results) error {
	for _, table := range s.tables {
		if text := table.Markdown(fresh); text != "" {
			fmt.Print("\n", text, "\n", table.Verdicts(fresh))
		}
	}
	if !s.write {
		return nil
	}
	maps.Copy(recorded, fresh)
	if err := os.MkdirAll(filepath.Dir(s.resultsPath()), 0o755); err != nil {
		return err
	}
	if err := recorded.Save(s.resultsPath()); err != nil {
		return err
	}
	docPath := filepath.Join(s.docs(), s.page)
	old, err := os.ReadFile(docPath)
	if err != nil {
		return err
	}
	doc := string(old)
	for _, table := range s.tables {
		if doc, err = report.Splice(doc, table.Name, table.Markdown(recorded)); err != nil {
			return fmt.Errorf("%s: %w", docPath, err)
		}
	}
	return os.WriteFile(docPath, []byte(doc), 0o644)
}

// progress reports one measurement as it comes in.
func progress(name, through string, run report.Run, err error) {
	parts := []string{fmt.Sprint("failed: ", err)}
	if err == nil {
		parts = nil
		for _, figure := range slices.Sorted(maps.Keys(run.Figures)) {
			parts = append(parts, string(figure)+" "+report.Number(run.Figures[figure]))
		}
	}
	fmt.Fprintf(os.Stderr, "%s, %s: %s\n", name, through, strings.Join(parts, " · "))
}
