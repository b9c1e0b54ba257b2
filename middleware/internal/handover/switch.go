package handover

import "context"

// A Switch is one move from an old instance to a target.
type Switch struct{}

// Wait returns why the old instance may not be stopped.
func (*Switch) Wait(context.Context) error { return ErrIdle }

// Abort has nothing to abort.
func (*Switch) Abort() error { return ErrIdle }

// Status is idle.
func (*Switch) Status() Status { return Status{Phase: Idle} }
