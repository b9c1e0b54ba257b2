package fleet

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A world is real gates around a fake database and one upstream, in virtual time.
type world struct {
	t      *testing.T
	db     *fakeDB
	limits admission.Limits // of the next replica
	tables admission.Tables // likewise
	logger *slog.Logger     // likewise
	create func()           // what a creation does upstream

	joined, shapes atomic.Int64

	mu            sync.Mutex
	pending, peak int // creations at the upstream
}

// newWorld turns the adaptive limit off, so that only the fleet holds gates back.
func newWorld(t *testing.T, total int) *world {
	limits := admission.DefaultLimits()
	limits.Initial, limits.InitialMin = total, total
	return &world{
		t: t, db: newFakeDB(1), limits: limits, logger: slog.New(slog.DiscardHandler),
		create: func() { time.Sleep(250 * time.Millisecond) },
	}
}

func (w *world) ServeHTTP(http.ResponseWriter, *http.Request) {
	w.count(+1)
	defer w.count(-1)
	w.create()
}

func (w *world) count(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending += n
	w.peak = max(w.peak, w.pending)
}

// takePeak returns the most creations at once since the last call.
func (w *world) takePeak() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	peak := w.peak
	w.peak = w.pending
	return peak
}

type replica struct {
	*Member
	world   *world
	gate    *middleware.Gate
	link    *link
	served  atomic.Int64
	ctx     context.Context
	clients sync.WaitGroup
	drain   func()
	stop    func()
}

func (w *world) join() *replica {
	gate, err := middleware.New(middleware.Options{
		Limits:   w.limits,
		Tables:   w.tables,
		Protocol: protocol.Electric(),
		Exists:   func(*http.Request) (bool, error) { return false, nil },
	})
	if err != nil {
		w.t.Fatal(err)
	}
	ctx, hangUp := context.WithCancel(context.Background())
	r := &replica{world: w, gate: gate, link: &link{db: w.db}, ctx: ctx}
	id := fmt.Sprintf("gate-%03d", w.joined.Add(1))
	r.Member = Join(ctx, Options{Name: "test", ID: id, Gate: gate, Database: r.link, Logger: w.logger})
	r.drain = sync.OnceFunc(func() {
		hangUp()
		if err := gate.Drain(context.Background()); err != nil {
			w.t.Error(err)
		}
		r.clients.Wait()
	})
	r.stop = sync.OnceFunc(func() { r.drain(); r.Leave() })
	w.t.Cleanup(r.stop)
	return r
}

// settled returns n idle replicas that have had time to find each other.
func (w *world) settled(n int) []*replica {
	replicas := make([]*replica, n)
	for i := range replicas {
		replicas[i] = w.join()
	}
	time.Sleep(2 * time.Second)
	return replicas
}

// kill ends the replica without a word to the database.
func (r *replica) kill() {
	r.link.cut.Store(true)
	r.stop()
}

// load starts clients that each create one shape after another.
func (r *replica) load(clients int) (stop func()) {
	ctx, stop := context.WithCancel(r.ctx)
	handler := r.gate.Handler(r.world)
	for range clients {
		r.clients.Go(func() {
			for ctx.Err() == nil {
				path := "/v1/shape?offset=-1&table=events&where=" + strconv.FormatInt(r.world.shapes.Add(1), 10)
				answer := httptest.NewRecorder()
				handler.ServeHTTP(answer, httptest.NewRequestWithContext(ctx, http.MethodGet, path, nil))
				if answer.Code != http.StatusOK {
					time.Sleep(time.Second)
				} else if ctx.Err() == nil {
					r.served.Add(1)
				}
			}
		})
	}
	return stop
}

func (r *replica) share() int { return r.gate.Status().Classes[admission.Initial].Limit }

func (r *replica) change(edit func(*admission.Limits)) {
	limits := r.gate.Limits()
	edit(&limits)
	if err := r.gate.SetLimits(limits); err != nil {
		r.world.t.Fatal(err)
	}
}

func wantShares(t *testing.T, replicas []*replica, want ...int) {
	t.Helper()
	for i, r := range replicas {
		if got := r.share(); got != want[i] {
			t.Errorf("replica %d has a share of %d, want %d", i, got, want[i])
		}
	}
}

func (w *world) wantPeak(most int) {
	w.t.Helper()
	if got := w.takePeak(); got > most {
		w.t.Errorf("%d creations were pending at once, want at most %d", got, most)
	}
}
