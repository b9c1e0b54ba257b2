package main

import (
	"bytes"
	"context"
	"math"
	"os"
	"path/filepath"

	"github.com/gatekeeper/gatekeeper/bench/internal/order"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
)

func runOrder(ctx context.Context, args []string) error {
	return plan{
		name: "order", page: "fairness.md", tables: order.Tables(), runs: 1,
		weight: func(t trial) int64 {
			if order.Named(t.Case).Real() {
				return math.MaxInt64
			}
			return 1
		},
		play: func(ctx context.Context, t trial) (report.Run, error) {
			return order.Named(t.Case).Play(ctx, t.Peer, t.Binary, t.Settings)
		},
		draw: func(docs string, all report.Results) error {
			var chart bytes.Buffer
			if err := order.Chart(&chart, all[order.Headline]); err != nil {
				return err
			}
			return os.WriteFile(filepath.Join(docs, "img", "order.svg"), chart.Bytes(), 0o644)
		},
	}.run(ctx, args)
}
