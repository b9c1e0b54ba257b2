package warm

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	// A new shape is written within flushEvery, and later uses of it within
	// touchEvery, so the store's load does not grow with the rate of requests. The
	// wait for those starts at firstTouch and doubles, so that a new gate's shapes
	// soon have an order.
	flushEvery = time.Second
	firstTouch = 5 * time.Second
	touchEvery = 5 * time.Minute
	pruneEvery = time.Minute

	// Past maxSeenBytes a shape is forgotten, and so is new at its next use.
	// Past maxFreshBytes a new shape is not recorded until its next use.
	maxSeenBytes  = 128 << 20
	maxFreshBytes = 32 << 20
	overhead      = 100 // about what keeping a shape costs beside its text

	// minUsage is the least that a request adds to its shape's usage, in seconds.
	minUsage = 1
)

// A Recorder is a middleware.Observer that keeps the shapes in use in the
// store. Requests only touch its memory; [Recorder.Run] does the writing.
type Recorder struct {
	opts             Options
	ineligible, full atomic.Uint64          // requests not recorded
	unrecorded       atomic.Pointer[string] // why the last was ineligible
	lastUse          atomic.Int64           // in Unix milliseconds

	mu         sync.Mutex
	seen       map[protocol.Key]*store.Shape // with the usage that is not yet written
	seenBytes  int
	fresh      []firstUse // first uses that are not yet written, oldest first
	freshBytes int
}

type firstUse struct {
	store.Shape
	target, handle string // the instance that served it, if that is known, and its handle there
}

func size(s store.Shape) int { return len(s.Definition) + overhead }

// NewRecorder returns a Recorder for a gate that speaks Electric.
func NewRecorder(opts Options) *Recorder {
	return &Recorder{opts: opts, seen: make(map[protocol.Key]*store.Shape)}
}

// Admitted implements middleware.Observer.
func (*Recorder) Admitted(*http.Request, middleware.Permit) {}

// Refused implements middleware.Observer.
func (*Recorder) Refused(*http.Request, middleware.Refusal) {}

// Changed implements middleware.Observer.
func (*Recorder) Changed(middleware.Change) {}

// Released implements middleware.Observer. For a shape seen lately it costs a
// lookup, and allocates nothing.
func (rec *Recorder) Released(r *http.Request, p middleware.Release) {
	served := p.Status/100 == 2 || p.Status == http.StatusNotModified
	// Warming is no use, or a shape would never expire. Its User-Agent shows it
	// also when it comes from another process.
	if !served || p.Class == admission.Subset || slices.Contains(r.Header["User-Agent"], userAgent) {
		return
	}
	shape := store.Shape{UsedAt: p.Since.Add(p.Held).UnixMilli(), Usage: max(p.Held.Seconds(), minUsage) * float64(1+p.Followers)}
	rec.lastUse.Store(shape.UsedAt)
	if rec.touch(p.Key, shape) {
		return
	}
	var reason string
	if shape.Definition, reason = rec.definition(r); reason != "" {
		rec.ineligible.Add(1)
		rec.unrecorded.Store(new(reason))
		return
	}
	rec.add(p.Key, firstUse{shape, rec.opts.serving(), p.Handle})
}

// LastUse returns when a client was last served.
func (rec *Recorder) LastUse() time.Time { return time.UnixMilli(rec.lastUse.Load()) }

// definition returns r's shape, or else which requests are left out, and why.
func (rec *Recorder) definition(r *http.Request) (definition, reason string) {
	if slices.ContainsFunc(rec.opts.KeyHeaders, func(name string) bool { return hasHeader(r, name) }) {
		return "", "requests with one of GATEKEEPER_KEY_HEADERS, since headers are never stored"
	}
	definition, ok := protocol.ElectricDefinition(r)
	if !ok {
		return "", "requests without a table, or to a path other than /v1/shape, since only the upstream knows their shape"
	}
	return definition, ""
}

// Run writes and prunes until ctx ends, then writes what is left. When the
// store fails, what could not be written is kept for the next try.
func (rec *Recorder) Run(ctx context.Context) {
	opts := rec.opts
	touchEvery := min(touchEvery, opts.Expiry/4)
	pruneEvery := min(pruneEvery, opts.Expiry/4, opts.Retention)
	opts.Logger.Info("recording shapes", "new_every", flushEvery, "uses_every", touchEvery)
	opts.Logger.Info("cleaning the store", "every", pruneEvery, "capacity", opts.Capacity, "expiry", opts.Expiry, "retention", opts.Retention)

	var (
		recording, cleaning = task{name: "recording", logger: opts.Logger}, task{name: "cleaning", logger: opts.Logger}
		touched, pruned     = time.Now(), time.Time{}
		touchIn             = min(firstTouch, touchEvery)
		announced           bool // a reason for which requests are left out
		added               int  // since the last pruning
	)
	for pause.For(ctx, flushEvery) == nil {
		n, err := rec.writeFresh(ctx)
		added += n
		if err == nil && time.Since(touched) >= touchIn {
			if err = rec.writeUses(ctx); err == nil {
				touched, touchIn = time.Now(), min(2*touchIn, touchEvery)
			}
		}
		recording.note(ctx, err)
		if leftOut := rec.ineligible.Load() > 0; time.Since(pruned) >= pruneEvery || added > opts.Capacity/100 || leftOut && !announced {
			pruned, added, announced = time.Now(), 0, leftOut
			cleaning.note(ctx, rec.prune(ctx))
		}
	}

	ctx, cancel := lastWords(ctx)
	defer cancel()
	_, err := rec.writeFresh(ctx)
	if err == nil {
		err = rec.writeUses(ctx)
	}
	if err == nil {
		err = rec.announce(ctx)
	}
	if err == nil {
		err = opts.Store.PruneShapes(ctx, opts.Capacity, opts.Expiry)
	}
	if err != nil {
		opts.Logger.Error("the latest uses of shapes may not be recorded", "error", err)
	}
}

func (rec *Recorder) touch(key protocol.Key, s store.Shape) (seen bool) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	u := rec.seen[key]
	if u != nil {
		u.UsedAt, u.Usage = max(u.UsedAt, s.UsedAt), u.Usage+s.Usage
	}
	return u != nil
}

func (rec *Recorder) add(key protocol.Key, s firstUse) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	if rec.seen[key] != nil {
		return
	}
	if rec.freshBytes+size(s.Shape) > maxFreshBytes {
		rec.full.Add(1)
		return
	}
	rec.fresh = append(rec.fresh, s)
	rec.freshBytes += size(s.Shape)

	rec.seenBytes += size(s.Shape)
	for other := range rec.seen {
		if rec.seenBytes <= maxSeenBytes {
			break
		}
		rec.forgetLocked(other)
	}
	rec.seen[key] = &store.Shape{Definition: s.Definition, UsedAt: s.UsedAt}
}

func (rec *Recorder) forgetLocked(key protocol.Key) {
	rec.seenBytes -= size(*rec.seen[key])
	delete(rec.seen, key)
}

// writeFresh returns how many shapes it wrote.
func (rec *Recorder) writeFresh(ctx context.Context) (written int, err error) {
	rec.mu.Lock()
	fresh := rec.fresh // add only appends
	rec.mu.Unlock()

	target := rec.opts.serving()
	for batch := range slices.Chunk(fresh, store.BatchSize) {
		var (
			shapes    []store.Shape
			witnesses []store.Witness
			bytes     int
		)
		for _, s := range batch {
			shapes, bytes = append(shapes, s.Shape), bytes+size(s.Shape)
			if s.handle != "" && s.target == target && target != "" && len(witnesses) < store.MaxWitnesses {
				witnesses = append(witnesses, store.Witness{Definition: s.Definition, Handle: s.handle})
			}
		}
		// Witnesses first: shapes without any look like a target never warmed.
		if err := rec.opts.Store.AddWitnesses(ctx, target, witnesses...); err != nil {
			return written, err
		}
		if err := rec.opts.Store.Record(ctx, shapes); err != nil {
			return written, err
		}
		written += len(batch)
		rec.mu.Lock()
		rec.fresh, rec.freshBytes = rec.fresh[len(batch):], rec.freshBytes-bytes
		if len(rec.fresh) == 0 {
			rec.fresh = nil
		}
		rec.mu.Unlock()
	}
	return written, nil
}

// writeUses writes the shapes used since they were last written, and forgets
// the others. It lets go of the lock after each batch, as a map's iteration
// allows, so that no request waits for the whole map.
func (rec *Recorder) writeUses(ctx context.Context) error {
	var (
		uses     []*store.Shape
		shapes   []store.Shape
		examined int
	)
	writeLocked := func() error {
		rec.mu.Unlock()
		err := rec.opts.Store.Record(ctx, shapes)
		rec.mu.Lock()
		if err != nil {
			return err
		}
		for i, u := range uses {
			u.Usage -= shapes[i].Usage
		}
		uses, shapes = uses[:0], shapes[:0]
		return nil
	}

	rec.mu.Lock()
	defer rec.mu.Unlock()
	for key, u := range rec.seen {
		if u.Usage >= minUsage/2.0 {
			uses, shapes = append(uses, u), append(shapes, *u)
		} else {
			rec.forgetLocked(key)
		}
		if examined++; examined%store.BatchSize == 0 {
			if err := writeLocked(); err != nil {
				return err
			}
		}
	}
	return writeLocked()
}

func (rec *Recorder) announce(ctx context.Context) error {
	a := store.Announcement{Expiry: rec.opts.Expiry, Retention: rec.opts.Retention}
	if reason := rec.unrecorded.Load(); reason != nil {
		a.Unrecorded = *reason
	}
	return rec.opts.Store.Announce(ctx, a)
}

func (rec *Recorder) prune(ctx context.Context) error {
	if err := rec.announce(ctx); err != nil {
		return err
	}
	if err := rec.opts.Store.PruneShapes(ctx, rec.opts.Capacity, rec.opts.Expiry); err != nil {
		return err
	}
	return rec.opts.Store.PruneRuns(ctx, rec.opts.Retention)
}

// hasHeader knows that net/http keeps Host apart, and every request has one.
func hasHeader(r *http.Request, name string) bool {
	return r.Header.Get(name) != "" || http.CanonicalHeaderKey(name) == "Host"
}
