package main

import (
	"context"

	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	"github.com/gatekeeper/gatekeeper/bench/internal/scale"
)

func runScale(ctx context.Context, args []string) error {
	return plan{
		name: "scale", tables: scale.Tables(), runs: 1,
		jobs: 1, // a trial takes the whole machine
		play: func(ctx context.Context, t trial) (report.Run, error) {
			return scale.Play(ctx, t.Case, scale.Options{Binary: t.Binary, Settings: t.Settings, Verbose: t.Verbose})
		},
	}.run(ctx, args)
}
