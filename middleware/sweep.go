package middleware

import (
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
)

func (o Options) sweepInterval() time.Duration {
	return max(min(time.Second, o.StallTimeout/8, o.ResponseTimeout/8), time.Millisecond)
}

// sweep takes permits back from holders that are stuck.
func (g *Gate) sweep(holders []*attempt) {
	now := time.Now()
	for _, a := range holders {
		info := a.info.Load()
		if a.writer.EndStalled(string(CutStalled), now, g.opts.StallTimeout) || a.bid == nil || g.opts.DryRun {
			continue
		}
		if now.Sub(a.request.body.answerDue(info.Since, now)) >= g.opts.ResponseTimeout {
			a.writer.EndSilent(string(CutTimeout))
		} else if info.Class == admission.Initial && a.parked.Load() && now.Sub(info.Since) >= g.Limits().InitialTarget {
			a.offer()
		}
	}
	for _, i := range g.state.Load().instances {
		for _, class := range [...]admission.Class{admission.Initial, admission.Subset} {
			if i.bucket(class).Stats().Waiters > 0 {
				i.makeRoom(class) // a trade may have found no permit before
			}
		}
	}
}
