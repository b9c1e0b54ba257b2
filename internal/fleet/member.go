package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
)

const (
	// roundEvery is the pace of rounds. Moving a permit takes up to three: one
	// replica asks, another gives, and the first takes.
	roundEvery = 250 * time.Millisecond
	// roundTimeout bounds a round. Two fit in a lease, so a replica finds out that
	// it is cut off before the others may take its share.
	roundTimeout = 2 * time.Second
	// renewEvery is how often a row is written when nothing in it changes.
	renewEvery = time.Second
	// leaseFor is how long a share outlives a replica that was killed.
	leaseFor = 5 * time.Second
	// assumedSize stands in for the size of a fleet that was never read.
	assumedSize = 10
)

// Options configure a [Member].
type Options struct {
	// Name is the fleet's, for display.
	Name string
	// ID tells this replica from every other, and from its own earlier runs. The
	// default is the host's name with a random suffix.
	ID       string
	Gate     *middleware.Gate
	Database Database
	Logger   *slog.Logger
}

// A Member is a gate's membership of a fleet. It is safe for concurrent use.
type Member struct {
	name, id string
	db       Database
	logger   *slog.Logger
	stop     chan struct{}
	running  sync.WaitGroup

	// Only the goroutine that runs a round uses these.
	parts   *parts
	epochs  epochs
	limits  *liveLimits
	lease   Lease     // the last that was sent
	renewed time.Time // when the last that succeeded was sent
	failed  time.Time // when a round last did
	size    int       // of the fleet, lost replicas included
	others  []Replica

	mu     sync.Mutex
	status Status
}

// Join puts the gate's initial, subset and table limits under the fleet's control
// until [Member.Leave]. It returns after a first round, at most two seconds later,
// with or without the database. The end of ctx only cuts that round short.
func Join(ctx context.Context, o Options) *Member {
	m := &Member{
		name:   o.Name,
		id:     cmp.Or(o.ID, newID()),
		db:     o.Database,
		stop:   make(chan struct{}),
		parts:  newParts(o.Gate),
		epochs: epochs{gate: o.Gate, db: o.Database},
		limits: newLiveLimits(o.Gate, o.Database),
	}
	m.logger = o.Logger.With("fleet", m.name, "replica", m.id)
	m.step(ctx)
	m.running.Go(func() { m.run(context.WithoutCancel(ctx)) })
	return m
}

// Leave closes the gate to shared work, and hands its share back. Call it once,
// after the gate has drained. If permits are still out, or the database is away,
// the share returns when the lease ends.
func (m *Member) Leave() {
	close(m.stop)
	m.running.Wait()
}

func (m *Member) run(ctx context.Context) {
	ticker := time.NewTicker(roundEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			m.step(ctx)
		case <-m.stop:
			if err := m.leave(ctx); err != nil {
				m.logger.Warn("fleet share not handed back; it returns when the lease ends", "error", err)
			}
			return
		}
	}
}

func (m *Member) step(ctx context.Context) {
	err := m.round(ctx)
	if err != nil {
		m.failed = time.Now()
		m.parts.update(func(p *part) { p.fallBack(cmp.Or(m.size, assumedSize), m.leased()) })
	}
	m.report(err)
}

func newID() string {
	host, _ := os.Hostname() // only a courtesy to the reader
	return cmp.Or(host, "gate") + "-" + strings.ToLower(rand.Text()[:8])
}
