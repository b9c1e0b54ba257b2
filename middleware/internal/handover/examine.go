package handover

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	// sampleSize is how many shapes a read-only target is asked for.
	sampleSize = 32
	// probeTimeout outlasts the 5 s for which a read-only Electric waits before it
	// says that it does not have a shape.
	probeTimeout = 10 * time.Second
)

// examine finds out what the target is. It reports whether warming has begun.
func (s *Switch) examine(ctx context.Context) bool {
	health, status := check(ctx, s.opts.Target)
	mode := s.modeFor(health)
	var problem *Problem
	switch {
	case health == protocol.Down:
		mode, problem = "", unhealthy(status)
	case mode == Shared:
		problem = s.compare(ctx)
	case mode == Separate && status >= http.StatusMultipleChoices && !s.opts.Force && len(s.sample(ctx)) == 0:
		problem = unproven(status)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.status.Phase != Checking || ctx.Err() != nil {
		return false
	}
	if s.status.Mode = mode; problem != nil {
		s.refuseLocked(problem)
		return false
	}
	s.status.Phase, s.since = Warming, time.Now()
	if mode == Separate && s.opts.Recorded != nil {
		s.recording = true
		s.tasks.Go(func() { s.addRecorded(ctx) })
	}
	return true
}

// sample returns templates for some of the shapes in use.
func (s *Switch) sample(ctx context.Context) (templates []Template) {
	_ = pause.For(ctx, listenFor) // the caller sees the end of ctx
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sh := range s.shapes.byKey {
		if templates = append(templates, sh.template); len(templates) == sampleSize {
			break
		}
	}
	return templates
}

// A comparison is both instances' answers about one shape.
type comparison struct{ old, target Result }

// compare makes sure that a read-only target has the old instance's shapes. It
// need not have all: it knows of new ones only once it has looked at the disk.
func (s *Switch) compare(ctx context.Context) *Problem {
	templates := s.sample(ctx)
	results := make([]comparison, len(templates))
	var probes sync.WaitGroup
	for i, t := range templates {
		probes.Go(func() { results[i] = comparison{probe(ctx, t, Old), probe(ctx, t, Target)} })
	}
	probes.Wait()

	some := func(test func(comparison) bool) bool { return slices.ContainsFunc(results, test) }
	found := some(func(c comparison) bool { return c.target.ok() })
	switch {
	case some(func(c comparison) bool {
		return c.target.unauthorized() && (c.old.ok() || !found && !c.old.unauthorized())
	}):
		return unauthorized
	case some(func(c comparison) bool { return c.old.ok() && c.target.ok() && c.old != c.target }),
		some(func(c comparison) bool { return c.old.ok() }) && !found:
		return foreignHandles
	default:
		return nil
	}
}

func probe(ctx context.Context, t Template, side Side) Result {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return t.Probe(ctx, side)
}
