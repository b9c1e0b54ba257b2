package main

import (
	"context"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	"github.com/gatekeeper/gatekeeper/bench/internal/share"
)

func runShare(ctx context.Context, args []string) error {
	const jobs = 3
	return plan{
		name: "share", page: "collapsing.md", tables: share.Tables(), runs: 1, jobs: jobs,
		weight: func(t trial) int64 {
			if t.Case == share.Light {
				return 1
			}
			return jobs
		},
		play: func(ctx context.Context, t trial) (report.Run, error) {
			return share.Play(ctx, t.Case, t.Peer, peer.Options{Binary: t.Binary, Settings: t.Settings})
		},
	}.run(ctx, args)
}
