package main

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/gatekeeper/gatekeeper/bench/internal/herd"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
)

func runHerd(ctx context.Context, args []string) error {
	scenarios := herd.Scenarios()
	of := func(t trial) herd.Scenario {
		return scenarios[slices.IndexFunc(scenarios, func(s herd.Scenario) bool { return s.Name == t.Case })]
	}
	return plan{
		name: "herd", tables: herd.Tables(),
		weight: func(t trial) int64 { return of(t).Weight(t.Peer) },
		play: func(ctx context.Context, t trial) (report.Run, error) {
			return of(t).Play(ctx, t.Peer, herd.Options{Binary: t.Binary, Settings: t.Settings, Verbose: t.Verbose})
		},
		draw: drawRecovery,
	}.run(ctx, args)
}

func drawRecovery(docs string, all report.Results) error {
	var chart bytes.Buffer
	if err := herd.Chart(&chart, all[herd.Headline]); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(docs, "img", "recovery.svg"), chart.Bytes(), 0o644)
}
