package virtual

import (
	"context"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/middleware"
)

// At every size, the database needs floor to create all shapes once. Faults go on
// for storm, and may undo all that work.
const (
	pool  = 16
	floor = time.Minute
	storm = time.Minute

	// deadline leaves time for all shapes after the last fault, and for a
	// client that has just backed off as far as it ever does.
	deadline = storm + 2*floor + 2*maxBackoff
	tick     = 10 * time.Millisecond
)

func TestTenThousandClients(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { run(t, size{shapes: 1000, clients: 10_000}, seed) })
	}
}

type size struct{ shapes, clients int }

// limits are the defaults for a million clients, and in proportion for fewer.
func (s size) limits() admission.Limits {
	l := admission.DefaultLimits()
	l.Existing, l.MaxWaiters = s.clients/100, s.clients/50
	return l
}

// A world is a gate, the Electric behind it, and those who watch and disturb them.
type world struct {
	size
	gate     *middleware.Gate
	electric *sim.Electric
	link     *link
	audit    *audit
	rand     *rand.Rand
}

// run plays a redeploy that has lost every shape.
func run(t *testing.T, s size, seed uint64) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, s, seed)
		ctx, hangUp := context.WithCancel(t.Context())
		crowd := newCrowd(ctx, s, seed, w.gate.Handler(w.link))
		defer crowd.running.Wait()
		defer hangUp()

		start, faults := time.Now(), w.plan()
		for ; !crowd.served() || len(faults) > 0; time.Sleep(tick) {
			// Each fault and each check meets a world at rest, in which the limit
			// in force has one meaning.
			synctest.Wait()
			for w.audit.check(); len(faults) > 0 && faults[0].at <= time.Since(start); faults = faults[1:] {
				faults[0].do()
				synctest.Wait()
			}
			if time.Since(start) > deadline {
				t.Errorf("%d clients starve after %v: %+v", crowd.left.Load(), deadline, w.gate.Status())
			}
			if t.Failed() {
				return
			}
			crowd.wake()
		}
		took := time.Since(start)

		hangUp()
		time.Sleep(floor) // for the creations whose clients have left
		synctest.Wait()
		w.audit.close()
		if wrong := crowd.wrong.Load(); wrong != nil {
			t.Error(*wrong)
		}
		t.Logf("all served in %v: %d requests, %d permits, %d refusals, %d epochs, %d snapshots, %d of them failed",
			took, crowd.requests.Load(), w.audit.admitted.Load(), w.audit.refused.Load(), w.gate.Status().Epoch,
			w.electric.Stats().Started, w.electric.Stats().Failed)
	})
}

func newWorld(t *testing.T, s size, seed uint64) *world {
	gate, err := middleware.New(middleware.Options{
		Limits: s.limits(),
		Client: func(r *http.Request) string { return r.RemoteAddr },
	})
	if err != nil {
		t.Fatal(err)
	}
	mean := floor * pool / time.Duration(s.shapes)
	electric := sim.New(sim.Options{
		Pool: pool, LongPoll: 5 * time.Second,
		SnapshotOf: func(shape sim.Shape) sim.Snapshot {
			tenths := time.Duration(1 + crc32.ChecksumIEEE([]byte(shape.Table))%19)
			return sim.Snapshot{Time: mean * tenths / 10, Subset: mean / 10}
		},
	})
	t.Cleanup(func() {
		electric.Stop()
		if err := gate.Drain(context.Background()); err != nil {
			t.Error(err)
		}
	})
	w := &world{
		size: s, gate: gate, electric: electric, audit: newAudit(t, gate),
		link: &link{t: t, electric: electric}, rand: rand.New(rand.NewPCG(seed, 0)),
	}
	gate.Observe(w.audit)
	return w
}
