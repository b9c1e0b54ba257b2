package shapecache

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
)

// fly sends n requests of the given number of clients through one flight. Each
// leader takes a second, and then calls outcome with its number.
func fly(t *testing.T, n, clients, limit int, outcome func(s *Seat, leader int32)) (leaders, landed int32, took time.Duration) {
	var (
		fs         Flights
		bucket     = admission.NewBucket(admission.Settings{Limit: limit, MaxWaiters: n})
		led, ready atomic.Int32
		wg         sync.WaitGroup
		start      = time.Now()
	)
	for i := range n {
		ticket := admission.Ticket{Client: fmt.Sprint(i % clients)}
		seat := fs.Join(key(1), ticket)
		wg.Go(func() {
			defer seat.Leave()
			permit, err := seat.Lead(t.Context(), n, func(ctx context.Context) (*admission.Permit, error) {
				return bucket.Acquire(ctx, ticket)
			})
			if errors.Is(err, ErrLanded) {
				ready.Add(1)
				return
			} else if err != nil {
				t.Error(err)
				return
			}
			defer permit.Release()
			leader := led.Add(1)
			time.Sleep(time.Second)
			outcome(seat, leader)
		})
	}
	wg.Wait()
	if s := bucket.Stats(); len(fs.flights) != 0 || fs.Followers() != 0 || s.InUse != 0 {
		t.Errorf("left behind: %d flights, %d followers, %d permits", len(fs.flights), fs.Followers(), s.InUse)
	}
	return led.Load(), ready.Load(), time.Since(start)
}

func TestFlights(t *testing.T) {
	tests := []struct {
		name    string
		outcome func(s *Seat, leader int32)
		leaders int32
		took    time.Duration
	}{
		{"one leads and all land", func(s *Seat, _ int32) { s.Land() }, 1, time.Second},
		{"failures are followed one at a time", func(s *Seat, leader int32) {
			if leader == 5 {
				s.Land()
			}
		}, 5, 5 * time.Second},
		{"one rejection harms nobody", func(s *Seat, leader int32) {
			if leader == 1 {
				s.Reject()
			} else {
				s.Land()
			}
		}, 2, 2 * time.Second},
		{"after two rejections all go alone", func(s *Seat, _ int32) { s.Reject() }, 102, 12 * time.Second},
	}
	for _, tt := range tests {
		for _, clients := range []int{1, 7, 102} {
			t.Run(fmt.Sprintf("%s/%d clients", tt.name, clients), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					leaders, landed, took := fly(t, 102, clients, 10, tt.outcome)
					if leaders != tt.leaders || leaders+landed != 102 || took != tt.took {
						t.Errorf("%d led and %d landed in %v, want %d leaders in %v", leaders, landed, took, tt.leaders, tt.took)
					}
				})
			})
		}
	}
}

func TestTryLeadNeverPassesALeader(t *testing.T) {
	var fs Flights
	bucket := admission.NewBucket(admission.Settings{Limit: 9})
	try := func() (*admission.Permit, error) { return bucket.TryAcquire(), nil }
	first := fs.Join(key(1), admission.Ticket{Client: "ann"})
	if permit, err := first.TryLead(try); permit == nil {
		t.Fatalf("the first request does not lead: %v", err)
	}
	for _, client := range []string{"ann", "bob"} {
		if permit, err := fs.Join(key(1), admission.Ticket{Client: client}).TryLead(try); permit != nil || err != nil {
			t.Errorf("%s got %v and %v beside a leader, want neither", client, permit, err)
		}
	}
	if got := bucket.Stats().InUse; got != 1 {
		t.Errorf("%d permits are out, want 1", got)
	}
}

func TestFollowersAreBounded(t *testing.T) {
	var fs Flights
	bucket := admission.NewBucket(admission.Settings{Limit: 9})
	acquire := func(ctx context.Context) (*admission.Permit, error) { return bucket.Acquire(ctx, admission.Ticket{}) }
	if _, err := fs.Join(key(1), admission.Ticket{}).Lead(t.Context(), 0, acquire); err != nil {
		t.Fatal(err)
	}
	if _, err := fs.Join(key(1), admission.Ticket{}).Lead(t.Context(), 0, acquire); !errors.Is(err, admission.ErrFull) {
		t.Errorf("err = %v, want %v", err, admission.ErrFull)
	}
}
