package main

import (
	"context"

	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	"github.com/gatekeeper/gatekeeper/bench/internal/switchover"
)

func runSwitch(ctx context.Context, args []string) error {
	return plan{
		name: "switch", page: "switching.md", tables: switchover.Tables(),
		// One at a time: the lag is what a busy machine shows first.
		runs: 1, jobs: 1,
		play: func(ctx context.Context, t trial) (report.Run, error) {
			return switchover.Play(ctx, t.Case, t.Peer, switchover.Options{Binary: t.Binary, Settings: t.Settings, Verbose: t.Verbose})
		},
	}.run(ctx, args)
}
