package main

import (
	"context"

	"github.com/gatekeeper/gatekeeper/bench/internal/harm"
	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
)

func runHarm(ctx context.Context, args []string) error {
	return plan{
		name: "harm", tables: harm.Tables(), runs: 1,
		weight: func(t trial) int64 { return harm.Named(t.Case).Weight() },
		play: func(ctx context.Context, t trial) (report.Run, error) {
			return harm.Named(t.Case).Play(ctx, t.Peer, peer.Options{Binary: t.Binary, Settings: t.Settings}, t.Verbose)
		},
	}.run(ctx, args)
}
