package virtual

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// An audit keeps its own books of a gate's permits.
type audit struct {
	t       *testing.T
	gate    *middleware.Gate
	maxWait time.Duration // the longest that was ever in force

	out, limit        [admission.Subset + 1]atomic.Int64 // by class
	admitted, refused atomic.Int64
}

func newAudit(t *testing.T, gate *middleware.Gate) *audit {
	a := &audit{t: t, gate: gate, maxWait: gate.Limits().MaxWait}
	a.enforce(gate.Limits())
	return a
}

// enforce says which limits are about to come into force.
func (a *audit) enforce(l admission.Limits) {
	for _, class := range admission.Classes() {
		a.limit[class].Store(int64(l.For(class).Limit))
	}
}

func (a *audit) Admitted(_ *http.Request, p middleware.Permit) {
	a.admitted.Add(1)
	if out, limit := a.out[p.Class].Add(1), a.limit[p.Class].Load(); out > limit {
		a.t.Errorf("permit %d of %v was granted under a limit of %d", out, p.Class, limit)
	}
	a.checkWait(p.Waited)
}

func (a *audit) Released(_ *http.Request, r middleware.Release) {
	if a.out[r.Class].Add(-1) < 0 {
		a.t.Errorf("a permit of %v was released that was not out", r.Class)
	}
}

func (a *audit) Refused(_ *http.Request, f middleware.Refusal) {
	a.refused.Add(1)
	a.checkWait(f.Waited)
}

func (a *audit) Changed(middleware.Change) {}

func (a *audit) checkWait(waited time.Duration) {
	if waited > a.maxWait {
		a.t.Errorf("a request waited %v, past MaxWait", waited)
	}
}

// check holds the books against a gate at rest.
func (a *audit) check() {
	status := a.gate.Status()
	for _, c := range status.Classes {
		if out := int(a.out[c.Class].Load()); c.InUse != out {
			a.t.Errorf("%d requests hold a permit, but the bucket has %+v", out, c)
		}
		if c.Waiters > 0 && !a.full(c, status.Upstream) {
			a.t.Errorf("requests wait though there is room: %+v", c)
		}
	}
	// Whoever leads may be on a read's permit: as a check, or beside a creation that is overdue.
	initial, existing := status.Classes[admission.Initial], status.Classes[admission.Existing]
	if initial.Followers > 0 && initial.Waiters+initial.InUse+existing.Waiters+existing.InUse == 0 {
		a.t.Errorf("requests follow nobody: %+v", initial)
	}
}

// full reports whether a class has no room for those who wait.
func (a *audit) full(c middleware.ClassStatus, upstream protocol.Health) bool {
	limit := int(a.limit[c.Class].Load())
	switch c.Class {
	case admission.Existing:
		return c.InUse >= limit-limit/50 // polls leave the rest to short reads
	case admission.Initial:
		// A table that fails or stalls has a share of its own, which may be a single permit.
		return c.InUse >= limit || c.Pending >= c.Window || upstream == protocol.Down || a.behindOwnTable() == c.Waiters
	default:
		return c.InUse >= limit
	}
}

// behindOwnTable counts the waiters whose table has a creation under way.
func (a *audit) behindOwnTable() (n int) {
	for _, k := range a.gate.Kinds() {
		if k.Running > 0 {
			n += k.Waiting
		}
	}
	return n
}

// close checks a gate that everybody has left.
func (a *audit) close() {
	a.check()
	expectIdle(a.t, a.gate)
}

func expectIdle(t *testing.T, gate *middleware.Gate) {
	t.Helper()
	for _, c := range gate.Status().Classes {
		if c.InUse+c.Pending+c.Waiters+c.Followers != 0 {
			t.Errorf("everybody has left, but the bucket has %+v", c)
		}
	}
	if held := gate.Permits(); len(held) > 0 {
		t.Errorf("everybody has left, but %d permits are listed", len(held))
	}
}
