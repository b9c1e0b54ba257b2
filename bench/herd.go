package main

import (
	"bytes"
	"context"
	"os"
	"path/filepath"

	"github.com/gatekeeper/gatekeeper/bench/internal/herd"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
)

func runHerd(ctx context.Context, args []string) error {
	return plan{
		name: "herd", tables: herd.Tables(),
		weight: func(t trial) int64 { return herd.Named(t.Case).Weight(t.Peer) },
		play: func(ctx context.Context, t trial) (report.Run, error) {
			return herd.Named(t.Case).Play(ctx, t.Peer, herd.Options{Binary: t.Binary, Settings: t.Settings, Verbose: t.Verbose})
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
