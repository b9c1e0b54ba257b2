package handover

import (
	"errors"
	"time"
)

// A Phase is how far a switch has come.
type Phase string

// The phases, in order.
const (
	Idle     Phase = "idle"
	Checking Phase = "checking"
	Warming  Phase = "warming"
	Moving   Phase = "moving"
	Standby  Phase = "standby"
	Draining Phase = "draining"
	Done     Phase = "done"
	Aborted  Phase = "aborted"
	Failed   Phase = "failed"
)

// Active reports whether a switch is under way.
func (p Phase) Active() bool { return p == Checking || p == Warming || p.Committed() && p != Done }

// Committed reports whether the gate has decided for the target.
func (p Phase) Committed() bool { return p == Moving || p == Standby || p == Draining || p == Done }

// Abortable reports whether a switch is under way, and has moved no client.
func (p Phase) Abortable() bool { return p == Checking || p == Warming || p == Standby }

// A Mode is how the target relates to the old instance.
type Mode string

const (
	// Separate instances have their own shapes, so each client fetches again.
	Separate Mode = "separate"
	// Shared instances have one storage, and the target is read-only until the
	// old one stops.
	Shared Mode = "shared"
	// Plain instances are of an API without handles.
	Plain Mode = "plain"
)

// Status is a switch at one instant.
type Status struct {
	Phase Phase
	// Mode is empty until the target has answered.
	Mode           Mode
	Started, Ended time.Time

	// Shapes counts those that the switch has met. Of these, Warmed are ready on
	// the target, Moved have had their turn, and Failed could not be created.
	Shapes, Warmed, Moved, Failed int
	// Failures lists the failed shapes by table and status, up to 20 kinds.
	Failures []Failure
	// Remaining counts the requests that the old instance is serving.
	Remaining int
	// Left estimates the rest of the phase. It is 0 while there is no estimate.
	Left time.Duration

	// MayStop says that the old instance may be stopped.
	MayStop bool
	// SameHandles says that both instances were active and gave one shape the same
	// handle, so they may be one instance under two names.
	SameHandles bool
	// Problem says why the switch failed, or why MayStop is false when it is done.
	Problem *Problem
}

// A Failure is the shapes of one table that the target answered in one way.
type Failure struct {
	Table  string `json:"table"`
	Status int    `json:"status"` // 0 if it did not answer
	Shapes int    `json:"shapes"`
}

// A Problem is why a switch stopped, and what to do about it.
type Problem struct {
	Cause string
	Cure  string
}

func (p *Problem) Error() string { return p.Cause + ": " + p.Cure }

var (
	// ErrAborted is the result of a switch that was aborted.
	ErrAborted = errors.New("the switch was aborted, and nothing has changed")
	// ErrCommitted refuses to abort a switch that moves clients already.
	ErrCommitted = errors.New("clients are moving already, so the switch goes on; the way back is another switch")
	// ErrIdle refuses to abort when there is nothing to abort.
	ErrIdle = errors.New("no switch is under way")
)
