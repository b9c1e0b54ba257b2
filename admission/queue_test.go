package admission

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// A line queues named waiters in order, and notes what becomes of them.
type line struct {
	bucket *Bucket
	mu     sync.Mutex
	served []string
	lost   []string
}

// ticket reads a name: a letter for the client, of which "_" is the background, a
// digit, and marks. "+" and "-" are priorities, "!" a scout and "~" a lasting
// request. Names with the same mark of "x" or "y" want the same job.
func ticket(name string) Ticket {
	marked := func(mark string) bool { return strings.Contains(name[1:], mark) }
	t := Ticket{Client: name[:1], Background: name[0] == '_', Scout: marked("!"), Lasting: marked("~")}
	if i := strings.IndexAny(name, "xy"); i > 0 {
		t.Job = uint64(name[i])
	}
	if marked("+") {
		t.Priority = High
	} else if marked("-") {
		t.Priority = Low
	}
	return t
}

// join queues the names. One that ends in "?" only supports its job.
func (l *line) join(ctx context.Context, names ...string) {
	for _, name := range names {
		if strings.HasSuffix(name, "?") {
			l.bucket.Support(ticket(name))
			continue
		}
		go func() {
			p, err := l.bucket.Acquire(ctx, ticket(name))
			l.mu.Lock()
			defer l.mu.Unlock()
			if err == nil {
				l.served = append(l.served, name)
				p.Release()
			} else if errors.Is(err, ErrFull) {
				l.lost = append(l.lost, name)
			}
		}()
		synctest.Wait()
	}
}

func TestOrderOfService(t *testing.T) {
	tests := []struct {
		name, arrive, served, lost string
		maxWaiters                 int
	}{
		{"one client is a plain queue", "a1 a2 a3", "a1 a2 a3", "", 9},
		{"the client with the least left goes first", "a1 a2 a3 b1 c1 b2", "c1 b1 b2 a1 a2 a3", "", 9},
		{"equal clients finish one after another", "a1 b1 a2 b2 a3 b3", "a1 a2 a3 b1 b2 b3", "", 9},
		{"the most wanted job goes first", "a1 b1x c1y d1y? e1y? f1x?", "c1y b1x a1", "", 9},
		{"support may come first", "a1 c1x? b1x", "b1x a1", "", 9},
		{"a modest client lifts a greedy one's job", "a1 a2 a3x b1x?", "a3x a1 a2", "", 9},
		{"repeating a request buys no place", "a1 b1x b2x? b3x? b4x?", "a1 b1x", "", 9},
		{"nor does queueing it again", "a1 b1x b2x b3x", "a1 b1x b2x b3x", "", 9},
		{"priority comes before votes", "a1-x d1-x? b1 c1+", "c1+ b1 a1-x", "", 9},
		{"a supporter lends its priority", "a1 b1-x c1+x?", "b1-x a1", "", 9},
		{"a scout goes before all", "a1+ b1!", "b1! a1+", "", 9},
		{"a poll waits behind a short request", "a1~ b1", "b1 a1~", "", 9},
		{"the background comes last", "_1 a1- _2 b1-", "a1- b1- _1 _2", "", 9},
		{"the background has priorities", "_1 _2+", "_2+ _1", "", 9},
		{"a client lifts a job out of the background", "_1 _2x a1x?", "_2x _1", "", 9},
		{"one client's overflow is its newest", "a1 a2 a3", "a1 a2", "a3", 2},
		{"the client with the most loses one", "a1 a2 a3 b1", "b1 a1 a2", "a3", 3},
		{"equals are not displaced", "a1 b1 c1", "a1 b1", "c1", 2},
		{"the lowest priority loses first", "a1 a2 b1- c1", "c1 a1 a2", "b1-", 3},
		{"a lower priority displaces nobody", "a1 a2 b1-", "a1 a2", "b1-", 2},
		{"the background crowds out no client", "_1 _2 a1", "a1 _1", "_2", 1},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := line{bucket: NewBucket(Settings{Limit: 1, MaxWaiters: tt.maxWaiters})}
				held := l.bucket.TryAcquire()
				l.join(t.Context(), strings.Fields(tt.arrive)...)
				held.Release()
				synctest.Wait()
				if !slices.Equal(l.served, strings.Fields(tt.served)) || !slices.Equal(l.lost, strings.Fields(tt.lost)) {
					t.Errorf("served %v and lost %v, want [%s] and [%s]", l.served, l.lost, tt.served, tt.lost)
				}
			})
		})
	}
}

// flood keeps n requests going until ctx ends, each of which holds its permit for d.
func flood(ctx context.Context, b *Bucket, n int, d time.Duration, next func(i int) Ticket) {
	for i := range n {
		go func() {
			for {
				p, err := b.Acquire(ctx, next(i))
				if err != nil {
					return
				}
				time.Sleep(d)
				p.Answered(Created)
				p.Release()
			}
		}()
	}
}

// wait returns how long the ticket waits for a permit, which is then held for d.
func wait(t *testing.T, b *Bucket, ticket Ticket, d time.Duration) time.Duration {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	start := time.Now()
	p, err := b.Acquire(ctx, ticket)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Release()
	defer p.Answered(Created)
	defer time.Sleep(d)
	return time.Since(start)
}

func TestNobodyIsStarved(t *testing.T) {
	cheap, dear := Kind{Table: "cheap"}, Kind{Table: "dear"}
	many := func(p Priority) func(int) Ticket {
		return func(int) Ticket { return Ticket{Client: fmt.Sprint(rand.Int()), Kind: cheap, Priority: p} }
	}
	one := func(int) Ticket { return Ticket{Client: "greedy", Kind: cheap} }
	tests := []struct {
		name    string
		others  func(int) Ticket
		at      int // once
		ticket  Ticket
		refused time.Duration // how long ago the job first waited
		within  time.Duration
	}{
		{name: "by a greedy client's backlog", others: one, at: 1000, within: 50 * ms},
		{name: "by a greedy client that keeps its backlog short", others: one, at: 5, within: 50 * ms},
		{name: "by worthier jobs", others: many(Normal), at: 100, within: overdue + 2500*ms},
		{name: "by worthier jobs, after a refusal", others: many(Normal), at: 100, ticket: Ticket{Job: 1}, refused: overdue, within: 2500 * ms},
		{name: "by a higher priority", others: many(High), at: 100, ticket: Ticket{Priority: Low}, within: 7 * time.Second},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := NewBucket(Settings{Limit: 4, Floor: 4, Target: time.Minute, MaxWaiters: 2000})
				tt.ticket.Client, tt.ticket.Kind = "modest", dear
				wait(t, b, tt.ticket, 3*time.Second)
				ctx, stop := context.WithCancel(t.Context())
				defer time.Sleep(time.Second)
				defer stop()
				flood(ctx, b, tt.at, 50*ms, tt.others)
				time.Sleep(2 * time.Second)
				b.Refused(Ticket{Job: tt.ticket.Job, Since: time.Now().Add(-tt.refused)})
				if got := wait(t, b, tt.ticket, 0); got > tt.within {
					t.Errorf("waited %v, want at most %v", got, tt.within)
				}
			})
		})
	}
}

func TestLowPriorityGetsATenthOfTheWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBucket(Settings{Limit: 1, Floor: 1, Target: time.Minute, MaxWaiters: 100})
		ctx, stop := context.WithTimeout(t.Context(), 1000*time.Second)
		defer stop()
		var asked atomic.Int32
		flood(ctx, b, 10, 100*ms, func(int) Ticket { return Ticket{Kind: Kind{Table: "cheap"}} })
		flood(ctx, b, 2, time.Second, func(int) Ticket {
			asked.Add(1)
			return Ticket{Kind: Kind{Table: "dear"}, Priority: Low}
		})
		time.Sleep(1002 * time.Second)
		if got := asked.Load(); got < 98 || got > 106 {
			t.Errorf("low priority had %d of 1,000 seconds, want about 100", got)
		}
	})
}

func TestARefusalIsForgottenInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var a ages
		since := time.Now()
		a.keep(1, since, since)
		for _, step := range []struct {
			after time.Duration
			kept  bool
		}{{ageMemory, true}, {ageMemory, false}} {
			time.Sleep(step.after)
			if got := a.earliest(1, time.Time{}, time.Now()).Equal(since); got != step.kept {
				t.Errorf("after %v the age is kept: %t, want %t", time.Since(since), got, step.kept)
			}
		}
	})
}

// Whatever is done to a bucket, it keeps its limits, strands nobody, and ends empty.
func TestRandomUseKeepsThePromises(t *testing.T) {
	for seed := range uint64(4) {
		synctest.Test(t, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 2))
			s := Settings{Limit: 12, Floor: int(seed % 2 * 4), Target: time.Second, MaxWaiters: 100}
			b := NewBucket(s)
			var undo []func()
			for range 3000 {
				job := rng.Uint64N(200)
				ticket := Ticket{
					Client: fmt.Sprint(rng.IntN(1 + rng.IntN(9))), Job: job, Kind: Kind{fmt.Sprint(job % 5), job%3 == 0},
					Priority: Priority(rng.IntN(8) / 6 * (1 - 2*rng.IntN(2))), Since: time.Now().Add(-time.Duration(rng.IntN(20)) * time.Second),
					Background: rng.IntN(9) == 0, Scout: rng.IntN(9) == 0, Lasting: rng.IntN(9) == 0,
				}
				switch op := rng.IntN(20); {
				case op < 7:
					undo = append(undo, acquireAtRandom(b, ticket, rng))
				case op < 10:
					undo = append(undo, b.Support(ticket))
				case op < 18 && len(undo) > 0:
					i := rng.IntN(len(undo))
					undo[i]()
					undo = slices.Delete(undo, i, i+1)
				case op == 18:
					b.SetTableLimits(map[string]int{ticket.Kind.Table: rng.IntN(3)})
				default:
					time.Sleep(time.Duration(rng.IntN(900)) * ms)
				}
				synctest.Wait()
				checkPromises(t, b)
			}
			for _, f := range undo {
				f()
			}
			q := &b.queue
			left := len(q.jobs) + len(q.clients) + len(q.claims) + len(b.busy) + len(q.catalog.tables) - q.catalog.idle.len
			if left > 0 || b.inUse+b.pending+b.scouting != 0 || b.load != (load{}) || b.watch != nil {
				t.Errorf("seed %d: an idle bucket still holds something: %+v", seed, b)
			}
		})
	}
}

// acquireAtRandom enters the ticket, and returns what ends it in one way or another.
func acquireAtRandom(b *Bucket, t Ticket, rng *rand.Rand) (end func()) {
	p, w := b.enter(t)
	return func() {
		if p == nil && (len(w.answer) == 0 || rng.IntN(9) == 0) {
			b.leave(w)
			return
		}
		if p == nil {
			if p = <-w.answer; p == nil {
				return
			}
		}
		if done := p.Linger(); done != nil {
			defer done()
		}
		if s := Signal(rng.IntN(4)); s <= Overloaded {
			p.Answered(s)
		}
		p.Release()
	}
}

func checkPromises(t *testing.T, b *Bucket) {
	t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.inUse > b.settings.Limit || b.queue.waiting > b.settings.MaxWaiters {
		t.Fatalf("%d permits are out and %d wait, past the limits", b.inUse, b.queue.waiting)
	}
	votes := map[*job]int64{}
	for _, cl := range b.queue.claims {
		votes[cl.job] += cl.vote
	}
	for j, want := range votes {
		switch {
		case j.votes != want:
			t.Fatalf("a job has %d votes, want %d", j.votes, want)
		case j.waiter == nil:
		case j.lane.rank != j.rank() || (jobsByVotes{}).before(j, j.lane.byVotes.first()):
			t.Fatal("a job is out of its place")
		case j.kind.open() && b.roomLocked(j.rank().group()) > 0:
			t.Fatal("a job waits while there is room for it")
		}
	}
}
