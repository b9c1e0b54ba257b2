package sim

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// Electric's fixed timeouts.
const (
	readinessWait = 5 * time.Second  // a request waits for the service to be ready
	readerWait    = 45 * time.Second // a reader waits for a snapshot to start
	futureWait    = 10 * time.Second // a read past the log's end waits for it to grow
	sseKeepAlive  = 21 * time.Second
	sseLifetime   = 60 * time.Second
	drainLimit    = 15 * time.Second      // requests may go on after SIGTERM
	removalDelay  = 10 * time.Millisecond // a failed shape stays registered
)

// Options configures an [Electric]. The zero value has Electric's defaults and
// snapshots that take no time.
type Options struct {
	// Database is what the instance follows. Default: one of its own.
	Database *Database
	// Pool is the number of database connections for snapshots. Default 16.
	Pool int
	// Snapshot is what every shape costs.
	Snapshot Snapshot
	// SnapshotOf, if set, replaces Snapshot. It is called for every valid
	// request, concurrently.
	SnapshotOf func(Shape) Snapshot
	// Secret, if set, must be in the secret or api_secret parameter.
	Secret string
	// InitialLimit and ExistingLimit are Electric's own admission limits.
	// Default 300 and 10,000.
	InitialLimit, ExistingLimit int
	// LongPoll is how long a quiet poll is parked. Default 20 s.
	LongPoll time.Duration
	// Startup is how long the instance is [Waiting] after [Electric.Start].
	// Default 300 ms; negative for no time at all.
	Startup time.Duration
	// Seed decides the instance's random cursors and Retry-After values.
	Seed uint64
	// AllowDelete enables DELETE, which is otherwise answered with 405.
	AllowDelete bool
	// OnRequest, if set, sees every request before it is served.
	OnRequest func(*http.Request)
}

// Snapshot describes the database's work for one shape.
type Snapshot struct {
	// Time is how long the query holds a connection.
	Time time.Duration
	// FirstRow is when, within Time, the first row comes and the headers go
	// out. Zero means at the end.
	FirstRow time.Duration
	// Bytes is about how long the body is. It has at least one row.
	Bytes int
	// Subset is how long a subset query holds a connection.
	Subset time.Duration
	// SubsetBytes is about how long a subset's body is. It has at least one row.
	SubsetBytes int
	// Fail, if set, makes the query fail in place of its first row. Readers get
	// this status: 503, 500 or 409.
	Fail int
	// Hang makes the query return no row, so that it fails after 30 s.
	Hang bool
	// Reject answers every request with 400, as for an unknown table.
	Reject bool
}

// Stats is what an [Electric] has counted, across restarts.
type Stats struct {
	Requests  int // to /v1/shape
	Probes    int // of those, with offset=now
	Refused   int // by Electric's own admission
	Subsets   int // subset queries
	Downloads int // snapshots sent, in answer to offset=-1
	Mishaps   int // that have struck: see [Electric.Strike]

	Started int // snapshots asked of the pool
	// Unawaited snapshots were started by a stale handle, whose 409 does not wait
	// for them. No proxy can pace those.
	Unawaited int
	Done      int // snapshots completed
	Failed    int // snapshots that failed, other than by a restart
	// Pending snapshots have not had their first row: they are queued or running.
	Pending, PeakPending int
	Busy                 int // pool connections in use

	Shapes int // registered now, ready or not
	Parked int // long polls and SSE streams whose client is still there
	// Initial and Existing are Electric's own permits in use.
	Initial, Existing int
}

// Electric simulates one instance of the sync service.
type Electric struct {
	opts       Options
	db         *Database
	snapshotOf atomic.Pointer[func(Shape) Snapshot]
	thawed     atomic.Pointer[chan struct{}] // nil unless the instance is suspended

	mu   *sync.Mutex // the Database's
	life *life       // the present one, or the last
	startup
	health   Health        // as set by SetHealth
	healthy  chan struct{} // closed while the instance is Active
	position int           // the LSN that it has caught up to
	rand     *rand.Rand
	pool     pool
	storage
	mishaps map[Shape][]Mishap       // those that have not struck
	cuts    map[string]bool          // tables whose next answer is cut
	slow    map[string]time.Duration // what a read of each table waits
	polls   map[*exchange]int        // the parked long polls, each with its turn
	turns   int
	stats   Stats
}

// A storage is an instance's disk. Copies of it share their shapes.
type storage struct {
	tables  map[string]map[definition]*shape
	handles map[string]*shape
}

// New returns a service that has started and has no shapes. [Electric.Stop] ends it.
func New(opts Options) *Electric {
	opts.Pool = cmp.Or(opts.Pool, 16)
	opts.InitialLimit = cmp.Or(opts.InitialLimit, 300)
	opts.ExistingLimit = cmp.Or(opts.ExistingLimit, 10_000)
	opts.LongPoll = cmp.Or(opts.LongPoll, 20*time.Second)
	opts.Startup = cmp.Or(opts.Startup, 300*time.Millisecond)
	if opts.SnapshotOf == nil {
		opts.SnapshotOf = func(Shape) Snapshot { return opts.Snapshot }
	}
	db := cmp.Or(opts.Database, NewDatabase(DatabaseOptions{}))
	e := &Electric{
		opts:    opts,
		db:      db,
		mu:      &db.mu,
		health:  Active,
		healthy: make(chan struct{}),
		pool:    pool{db: db, size: opts.Pool},
		storage: storage{make(map[string]map[definition]*shape), make(map[string]*shape)},
		mishaps: make(map[Shape][]Mishap),
		cuts:    make(map[string]bool),
		slow:    make(map[string]time.Duration),
		polls:   make(map[*exchange]int),
	}
	close(e.healthy)
	e.SetSnapshots(opts.SnapshotOf)
	e.mu.Lock()
	defer e.mu.Unlock()
	db.instances++
	e.rand = rand.New(rand.NewPCG(opts.Seed, db.instances))
	e.liveLocked()
	return e
}

// SetSnapshots replaces [Options.SnapshotOf], for the shapes that are created from
// now on.
func (e *Electric) SetSnapshots(of func(Shape) Snapshot) { e.snapshotOf.Store(&of) }

func (e *Electric) cost(s Shape) Snapshot { return (*e.snapshotOf.Load())(s) }

// Seed calls [Electric.SeedShape] for each table's unfiltered shape.
func (e *Electric) Seed(tables ...string) []Client {
	clients := make([]Client, len(tables))
	for i, table := range tables {
		clients[i] = e.SeedShape(Shape{Table: table})
	}
	return clients
}

// SeedShape makes a shape ready without a snapshot, unless it is registered
// already, and returns a client that is up to date with it.
func (e *Electric) SeedShape(shape Shape) Client {
	def, cost := definition{Shape: shape}, e.cost(shape)
	e.mu.Lock()
	defer e.mu.Unlock()
	s := e.findLocked(def)
	if s != nil && s.gone != 0 {
		e.forgetLocked(s)
	}
	if s == nil || s.gone != 0 {
		s = e.registerLocked(def, cost)
		close(s.started)
		close(s.written)
	}
	return Client{
		Shape: shape, Handle: s.handle, Offset: s.offsetAfter(s.log.writes),
		Rows: rowsOf(def, s.cost, len(s.log.writes)), Schema: e.db.schemaLocked(shape.Table),
	}
}

// SeedShapes calls [Electric.SeedShape] for each shape.
func (e *Electric) SeedShapes(shapes ...Shape) []Client {
	clients := make([]Client, len(shapes))
	for i, shape := range shapes {
		clients[i] = e.SeedShape(shape)
	}
	return clients
}

// Rows returns what a client of the shape has when it is up to date.
func (e *Electric) Rows(shape Shape) []Row {
	return rowsOf(definition{Shape: shape}, e.cost(shape), e.db.Writes(shape))
}

// Ready reports whether the table's unfiltered shape exists, snapshot and all.
func (e *Electric) Ready(table string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	s := e.findLocked(definition{Shape: Shape{Table: table}})
	return s != nil && s.complete()
}

// Stats returns the counters as they are now.
func (e *Electric) Stats() Stats {
	e.mu.Lock()
	defer e.mu.Unlock()
	stats := e.stats
	stats.Shapes, stats.Busy = len(e.handles), len(e.pool.running)
	return stats
}

// ResetStats zeroes the totals and starts the peak anew.
func (e *Electric) ResetStats() {
	e.mu.Lock()
	defer e.mu.Unlock()
	s := e.stats
	e.stats = Stats{Pending: s.Pending, PeakPending: s.Pending, Parked: s.Parked, Initial: s.Initial, Existing: s.Existing}
}

// Await polls the counters until done accepts them or ctx ends. The error
// quotes the last ones seen.
func (e *Electric) Await(ctx context.Context, done func(Stats) bool) error {
	return await(ctx, e.Stats, done)
}

// count adds n to one of e.stats' fields.
func (e *Electric) count(field *int, n int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	*field += n
}

// random returns a number from 0 to n-1.
func (e *Electric) random(n int) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.rand.IntN(n)
}
