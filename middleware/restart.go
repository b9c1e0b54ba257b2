package middleware

import (
	"slices"

	"github.com/gatekeeper/gatekeeper/middleware/internal/upstream"
)

// restarted reports whether the instance has dropped more connections than it has kept. Its
// start can be over before a health check arrives, and then nothing else shows it.
func (i *instance) restarted(drops upstream.Drops) bool {
	kept := 0
	for _, a := range i.polls() {
		if a.sent.Load().Before(drops.Since) {
			kept++
		}
	}
	return drops.Count > kept
}

// recallPolls is for an instance that may have become active. It drops some shapes as it
// does so, and it does not tell the polls that are parked on those.
func (i *instance) recallPolls() {
	for _, a := range i.polls() {
		a.recall()
	}
}

// polls returns the polls and streams that have been sent to the instance, and may be sent again.
func (i *instance) polls() []*attempt {
	return slices.DeleteFunc(i.gate.holders.All(), func(a *attempt) bool {
		return a.instance != i || !a.request.guarded || a.sent.Load() == nil
	})
}
