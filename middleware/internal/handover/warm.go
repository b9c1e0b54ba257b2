package handover

import (
	"context"
	"net/http"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	// maxWarmers is how many shapes are offered to the gate's scheduler at once.
	maxWarmers = 512
	// maxAttempts is how often the target must fail a shape for that to count.
	maxAttempts = 3
	retryAfter  = 500 * time.Millisecond
	// maxRecorded bounds the time and the memory that absent clients' shapes take.
	maxRecorded = 20_000
)

func (s *Switch) startWarmers(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.status.Mode != Separate || s.status.Phase != Warming && s.status.Phase != Moving {
		return
	}
	for range min(len(s.shapes.toWarm), maxWarmers-s.warmers) {
		s.warmers++
		s.tasks.Go(func() {
			for sh, t := s.nextToWarm(ctx); sh != nil; sh, t = s.nextToWarm(ctx) {
				s.warm(ctx, sh, t)
			}
		})
	}
}

// nextToWarm gives a warmer its next shape, or retires it.
func (s *Switch) nextToWarm(ctx context.Context) (*shape, Template) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() == nil && s.stage < moved {
		if sh := s.shapes.next(&s.shapes.toWarm); sh != nil {
			return sh, sh.template
		}
	}
	s.warmers--
	return nil, nil
}

func (s *Switch) warm(ctx context.Context, sh *shape, t Template) {
	result, err := s.create(ctx, t)
	if err != nil {
		return
	}
	s.mu.Lock()
	inUse, proven := sh.inUse, s.stage > untried
	s.mu.Unlock()

	oldIsUp := s.opts.Old.Health() == protocol.Up
	same := oldIsUp && s.opts.Old.Belief(sh.key).Has(result.Handle)
	var blamed bool
	switch {
	case result.ok(), !inUse:
	case oldIsUp:
		blamed = probe(ctx, t, Old).ok()
	default:
		blamed = !proven // with nothing to compare, one success speaks for the target
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !s.shapes.has(sh):
	case result.ok():
		s.shapes.set(sh, warm)
		s.stage = max(s.stage, warming)
		s.status.SameHandles = s.status.SameHandles || same
	case !blamed:
		s.shapes.dismiss(sh)
	default:
		s.shapes.fail(sh, result.Status)
		if result.unauthorized() && (!s.opts.Force || s.stage == untried) {
			s.refuseLocked(unauthorized)
		} else if !s.opts.Force && s.failedAt.IsZero() {
			s.failedAt = time.Now()
		}
	}
}

// create has t's shape created on the target. It fails only if ctx ends.
func (s *Switch) create(ctx context.Context, t Template) (Result, error) {
	for attempts := 0; ; {
		result, err := t.Ensure(ctx)
		if err == nil && s.opts.Target.Health() == protocol.Up {
			if attempts++; result.ok() || rejected(result.Status) || attempts == maxAttempts {
				return result, ctx.Err()
			}
		}
		if err := pause.For(ctx, retryAfter); err != nil {
			return Result{}, err
		}
	}
}

// rejected reports whether asking again would be of no use.
func rejected(status int) bool {
	return status/100 == 4 && status != http.StatusConflict && status != http.StatusTooManyRequests
}

// addRecorded queues the recorded shapes, behind those in use. It first lets one
// of those succeed, whose secret the recorded ones may need.
func (s *Switch) addRecorded(ctx context.Context) {
	defer s.locked(func() { s.recording = false })
	for wait, tried := listenFor, false; !tried; wait = stepEvery {
		if pause.For(ctx, wait) != nil {
			return
		}
		s.locked(func() { tried = s.stage > untried || s.shapes.count[cold] == 0 })
	}
	left := maxRecorded
	for r := range s.opts.Recorded(ctx) {
		var wanted bool
		s.locked(func() {
			if wanted = s.status.Phase == Warming && s.stage < ready; wanted {
				s.shapes.add(r, false)
			}
		})
		if left--; !wanted || left == 0 {
			return
		}
	}
}
