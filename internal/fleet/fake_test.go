package fleet

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// skew is how far the fake database's clock is from the replicas'.
const skew = -90 * time.Minute

// A fakeDB keeps a fleet in memory.
type fakeDB struct {
	down atomic.Bool

	mu            sync.Mutex
	rng           *rand.Rand
	epoch         time.Time
	limits        map[string]Override
	rows          map[string]fakeRow
	reads, writes int
}

type fakeRow struct {
	Lease
	expires time.Time
}

func newFakeDB(seed uint64) *fakeDB {
	return &fakeDB{rng: rand.New(rand.NewPCG(seed, 0)), limits: map[string]Override{}, rows: map[string]fakeRow{}}
}

func (db *fakeDB) load() (reads, writes int) {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.reads, db.writes
}

// travel takes up to 5 ms, so that the calls of replicas interleave.
func (db *fakeDB) travel() {
	db.mu.Lock()
	d := time.Duration(1 + db.rng.Int64N(int64(5*time.Millisecond)))
	db.mu.Unlock()
	time.Sleep(d)
}

// A link is one replica's way to a fakeDB.
type link struct {
	db   *fakeDB
	cut  atomic.Bool // calls hang
	deaf atomic.Bool // calls take effect, but hang

	stuck []func() // writes sent while cut; they arrive after the next one
}

func (l *link) call(ctx context.Context, count *int, do func()) error {
	l.db.travel()
	if l.db.down.Load() {
		return errors.New("connection refused")
	}
	cut, write := l.cut.Load(), count == &l.db.writes
	if cut && write {
		l.stuck = append(l.stuck, do)
	}
	if !cut {
		l.db.mu.Lock()
		*count++
		do()
		for ; write && len(l.stuck) > 0; l.stuck = l.stuck[1:] {
			l.stuck[0]()
		}
		l.db.mu.Unlock()
	}
	if cut || l.deaf.Load() {
		<-ctx.Done()
	}
	l.db.travel()
	return ctx.Err()
}

func (l *link) Read(ctx context.Context) (v View, err error) {
	err = l.call(ctx, &l.db.reads, func() {
		v = View{Now: time.Now().Add(skew), Epoch: l.db.epoch, Limits: maps.Clone(l.db.limits)}
		v.Replicas = make([]Replica, 0, len(l.db.rows))
		for id, row := range l.db.rows {
			if lapsed := v.Now.Sub(row.expires); lapsed < LostFor {
				v.Replicas = append(v.Replicas, Replica{ID: id, Lost: lapsed >= 0, Shares: row.Shares})
			}
		}
	})
	return v, err
}

func (l *link) Renew(ctx context.Context, lease Lease) error {
	return l.call(ctx, &l.db.writes, func() {
		if lease.Sequence > l.db.rows[lease.ID].Sequence {
			l.db.rows[lease.ID] = fakeRow{lease, time.Now().Add(skew + lease.For)}
		}
	})
}

func (l *link) Leave(ctx context.Context, id string) error {
	return l.call(ctx, &l.db.writes, func() { delete(l.db.rows, id) })
}

func (l *link) AnnounceEpoch(ctx context.Context, at time.Time) error {
	return l.call(ctx, &l.db.writes, func() { l.db.epoch = latest(l.db.epoch, at) })
}

func (l *link) AnnounceLimits(ctx context.Context, news map[string]*Override) error {
	return l.call(ctx, &l.db.writes, func() {
		for name, o := range news {
			delete(l.db.limits, name)
			if o != nil {
				l.db.limits[name] = *o
			}
		}
	})
}
