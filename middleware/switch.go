package middleware

import (
	"context"
	"errors"
	"iter"
	"net/http"

	"github.com/gatekeeper/gatekeeper/middleware/internal/handover"
)

// SwitchOptions describes a move to another instance of the upstream.
type SwitchOptions struct {
	// To serves the new instance, in place of the handler that the gate guards. It
	// is sent the clients' credentials. Required.
	To http.Handler
	// Health is where the new instance's health is asked. Default To.
	Health http.Handler
	// Force goes on although shapes that work on the old instance fail on the new.
	Force bool
	// Recorded lists requests for more shapes to warm, such as those whose clients
	// are away. The first 20,000 count, and their failures do not stop the switch.
	// One without a "secret" parameter is given that of a client's request.
	Recorded func(context.Context) iter.Seq[*http.Request]

	// The rest is for hosts that store a switch, or carry it to several gates.

	// ID is the same on all gates that switch together, and unknown to clients. It
	// lets each tell that the target is one of them. Default: a random one.
	ID string
	// Commit is called when the new instance is ready, and must return when its
	// context ends. Clients move once it has returned nil; an error fails the switch.
	Commit func(context.Context) error
	// Resume takes up a switch that was committed before a restart, or by others.
	Resume bool
}

type (
	// SwitchStatus is a switch at one instant: its Phase and Mode, its counts of
	// Shapes, Warmed, Moved and Failed, the time Left, whether the old instance
	// MayStop, and any Problem.
	SwitchStatus = handover.Status
	// SwitchPhase is how far a switch has come. Its methods Active, Committed and
	// Abortable say what that means.
	SwitchPhase = handover.Phase
	// SwitchMode is how the new instance relates to the old one.
	SwitchMode = handover.Mode
	// SwitchFailure counts the Shapes of one Table that failed with one Status.
	SwitchFailure = handover.Failure
	// SwitchError is the Cause of a switch's failure, and its Cure.
	SwitchError = handover.Problem
)

// The phases of a switch.
const (
	SwitchIdle     = handover.Idle     // there has been none
	SwitchChecking = handover.Checking // the new instance is being examined
	SwitchWarming  = handover.Warming  // it creates the shapes, while the old one serves
	SwitchMoving   = handover.Moving   // clients go over, shape by shape
	SwitchStandby  = handover.Standby  // with shared storage: until the old one stops
	SwitchDraining = handover.Draining // the old one finishes its last requests
	SwitchDone     = handover.Done
	SwitchAborted  = handover.Aborted
	SwitchFailed   = handover.Failed
)

// The modes of a switch.
const (
	SwitchSeparate = handover.Separate // each instance has its own storage
	SwitchShared   = handover.Shared   // the new one is read-only until it takes over
	SwitchPlain    = handover.Plain    // the API has no handles
)

var (
	// ErrSwitching refuses a switch while another is under way.
	ErrSwitching = errors.New("a switch is under way already")
	// ErrSwitchAborted is the result of a switch that was aborted.
	ErrSwitchAborted = handover.ErrAborted
	// ErrSwitchCommitted refuses to abort a switch that moves clients already.
	ErrSwitchCommitted = handover.ErrCommitted
	// ErrNoSwitch refuses to abort when no switch is under way.
	ErrNoSwitch = handover.ErrIdle
)

// Switch moves the gate to another instance of its upstream, without a client
// falling behind, and returns nil once the old instance may be stopped. It
// creates the shapes in use on the new instance, and then moves their clients. If
// the new instance shares the old one's storage, Switch returns when it has made
// sure of that, and the gate goes over when the old one stops.
//
// A failure is a [*SwitchError], and leaves the clients on the old instance. The
// end of ctx aborts the switch if no client has moved. Otherwise the switch goes
// on, and the error is [ErrSwitchCommitted].
func (g *Gate) Switch(ctx context.Context, opts SwitchOptions) error {
	s, err := g.startSwitch(context.WithoutCancel(ctx), opts)
	if err != nil {
		return err
	}
	return s.Wait(ctx)
}

// StartSwitch begins a switch and returns. The end of ctx gives the switch up in
// any phase, and sends back the clients that have moved. If its cause is a
// [*SwitchError], the status has that.
func (g *Gate) StartSwitch(ctx context.Context, opts SwitchOptions) error {
	_, err := g.startSwitch(ctx, opts)
	return err
}

// SwitchStatus returns the state of the gate's latest switch.
func (g *Gate) SwitchStatus() SwitchStatus {
	if s := g.latestSwitch(); s != nil {
		return s.Status()
	}
	return SwitchStatus{Phase: SwitchIdle}
}

// AbortSwitch ends the switch that is under way, if it has moved no client.
func (g *Gate) AbortSwitch() error {
	if s := g.latestSwitch(); s != nil {
		return s.Abort()
	}
	return ErrNoSwitch
}
