package virtual

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/middleware"
)

// longestFault bounds how long one lasts.
const longestFault = 4 * time.Second

// A step is the start or the end of a fault.
type step struct {
	at time.Duration
	do func()
}

// plan has each kind of fault happen twice within the storm, at random times, so
// that they overlap in ways that depend on the seed.
func (w *world) plan() []step {
	operator := &operator{world: w, limits: w.limits(), share: -1}
	once := func() {}
	restart := func(storage sim.Storage) func() {
		return func() {
			w.electric.Start(storage)
			w.link.down.Store(false)
		}
	}
	stop := func() {
		w.link.down.Store(true)
		w.electric.Stop()
	}
	kinds := [][2]func(){
		{stop, restart(sim.StorageKept)},
		{stop, restart(sim.StorageLost)},
		{w.electric.Stop, func() { w.electric.Start(sim.StorageKept) }}, // the port stays open
		{w.electric.Freeze, w.electric.Thaw},
		{func() { w.electric.SetHealth(sim.Waiting) }, func() { w.electric.SetHealth(sim.Active) }},
		{func() { w.electric.Drop(w.someTables()...) }, once},
		{func() { w.electric.Rotate(w.someTables()[:3]...) }, once},
		{w.cutBodies, once},
		{func() { w.link.panics.Store(int64(w.shapes / 100)) }, once},
		{func() { w.gate.StartEpoch("operator") }, once},
		{w.endHolders, once},
		{operator.tune, func() { operator.limits = w.limits(); operator.apply() }},
		{func() { operator.share = w.rand.IntN(20); operator.apply() }, func() { operator.share = -1; operator.apply() }},
		{func() { operator.paused = true; operator.apply() }, func() { operator.paused = false; operator.apply() }},
	}

	var steps []step
	for _, kind := range slices.Concat(kinds, kinds) {
		at := between(w.rand, 0, storm-longestFault)
		steps = append(steps, step{at, kind[0]}, step{between(w.rand, at, at+longestFault), kind[1]})
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	return steps
}

// someTables picks one table in twenty.
func (w *world) someTables() []string {
	tables := make([]string, w.shapes/20)
	for i := range tables {
		tables[i] = table(w.rand.IntN(w.shapes))
	}
	return tables
}

func table(shape int) string { return "t" + strconv.Itoa(shape) }

func (w *world) cutBodies() {
	for _, table := range w.someTables() {
		w.electric.Cut(table)
	}
}

func (w *world) endHolders() {
	for _, p := range w.gate.Permits() {
		if w.rand.IntN(10) == 0 {
			w.gate.End(p.ID)
		}
	}
}

// An operator changes what is in force, and tells the audit.
type operator struct {
	*world
	limits admission.Limits
	share  int // of initial; negative for none
	paused bool
}

func (o *operator) tune() {
	upTo := func(n int) int { return 1 + o.rand.IntN(n) }
	usual := o.world.limits()
	o.limits = admission.Limits{
		Initial: upTo(40), InitialMin: upTo(usual.InitialMin), InitialTarget: usual.InitialTarget,
		Existing: upTo(usual.Existing / 4), Subset: upTo(4), MaxWaiters: upTo(usual.MaxWaiters),
		MaxWait: usual.MaxWait * time.Duration(o.rand.IntN(3)) / 2,
	}
	o.apply()
}

// apply puts the operator's wishes in force. Only one of them has changed, so the
// gate passes through no state that the audit does not expect.
func (o *operator) apply() {
	inForce := o.limits
	if o.share >= 0 {
		inForce.Initial = min(inForce.Initial, o.share)
	}
	if o.paused {
		inForce = admission.Limits{}
	}
	o.audit.enforce(inForce)

	if err := o.gate.SetLimits(o.limits); err != nil {
		o.audit.t.Error(err)
	}
	o.gate.SetShare(admission.Initial, o.share)
	if o.paused {
		o.gate.Pause()
	} else {
		o.gate.Resume()
	}
}

var errBug = errors.New("a bug in a handler")

// A link stands where the proxy would, and reports faults to the gate as it does.
type link struct {
	t        *testing.T
	electric *sim.Electric
	down     atomic.Bool  // dials fail
	panics   atomic.Int64 // how many of the next requests meet a bug
}

func (l *link) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, permitted := middleware.PermitFrom(r.Context())
	switch {
	case !permitted && r.URL.Path != "/v1/health":
		l.t.Errorf("%s reached the upstream without a permit", r.URL)
	case l.down.Load():
		if !middleware.Report(r.Context(), middleware.Unreachable) {
			w.WriteHeader(http.StatusBadGateway)
		}
		return
	case permitted && l.panics.Add(-1) >= 0:
		panic(errBug)
	}
	if dropped(l.electric, w, r) && (r.Context().Err() != nil || !middleware.Report(r.Context(), middleware.Cut)) {
		panic(http.ErrAbortHandler)
	}
	if r.Context().Err() != nil { // The simulator may have answered a client that has left.
		panic(http.ErrAbortHandler)
	}
}

// dropped calls h, and reports whether a server would have dropped the connection.
func dropped(h http.Handler, w http.ResponseWriter, r *http.Request) (aborted bool) {
	defer func() {
		cause := recover()
		err, _ := cause.(error)
		if aborted = errors.Is(err, http.ErrAbortHandler) || errors.Is(err, errBug); cause != nil && !aborted {
			panic(cause)
		}
	}()
	h.ServeHTTP(w, r)
	return false
}
