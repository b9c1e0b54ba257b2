package shapecache

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// fly sends n requests through one flight, of which limit may work at once. Each
// leader takes a second, and then calls outcome with its number.
func fly(t *testing.T, n, limit int, outcome func(m *Member, leader int32)) (leaders, landed int32, took time.Duration) {
	var (
		fs         Flights
		permits    = make(chan struct{}, limit)
		led, ready atomic.Int32
		wg         sync.WaitGroup
		start      = time.Now()
	)
	for range n {
		woken := make(chan struct{}, 3) // a member has at most that many roles in turn
		m := fs.Join(key(1), n, func() { woken <- struct{}{} })
		wg.Go(func() {
			defer m.Leave()
			for m.Role() == Following {
				<-woken
			}
			if m.Role() == Found {
				ready.Add(1)
				return
			}
			permits <- struct{}{}
			defer func() { <-permits }()
			leader := led.Add(1)
			time.Sleep(time.Second)
			outcome(m, leader)
		})
	}
	wg.Wait()
	if len(fs.flights) != 0 || fs.Followers() != 0 {
		t.Errorf("left behind: %d flights, %d followers", len(fs.flights), fs.Followers())
	}
	return led.Load(), ready.Load(), time.Since(start)
}

func TestFlights(t *testing.T) {
	tests := []struct {
		name    string
		outcome func(m *Member, leader int32)
		leaders int32
		took    time.Duration
	}{
		{"one leads and all land", func(m *Member, _ int32) { m.Land(Found) }, 1, time.Second},
		{"failures are followed one at a time", func(m *Member, leader int32) {
			if leader == 5 {
				m.Land(Found)
			}
		}, 5, 5 * time.Second},
		{"one rejection harms nobody", func(m *Member, leader int32) {
			if leader == 1 {
				m.Reject()
			} else {
				m.Land(Found)
			}
		}, 2, 2 * time.Second},
		{"after two rejections all go alone", func(m *Member, _ int32) { m.Reject() }, 102, 12 * time.Second},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				leaders, landed, took := fly(t, 102, 10, tt.outcome)
				if leaders != tt.leaders || leaders+landed != 102 || took != tt.took {
					t.Errorf("%d led and %d landed in %v, want %d leaders in %v", leaders, landed, took, tt.leaders, tt.took)
				}
			})
		})
	}
}

func TestOneWhoWentAloneLandsTheOthersAndTheNewcomers(t *testing.T) {
	var fs Flights
	join := func() *Member { return fs.Join(key(1), 9, func() {}) }
	leader, other := join(), join()
	leader.Open()
	newcomers := []*Member{join(), join()}
	if other.Role() != Alone || newcomers[0].Role() != First {
		t.Fatalf("roles = %v and %v, want Alone and First", other.Role(), newcomers[0].Role())
	}
	leader.Land(Found)
	for i, m := range append(newcomers, other) {
		if m.Role() != Found {
			t.Errorf("member %d has role %v, want Found", i, m.Role())
		}
	}
}

func TestFollowersAreBounded(t *testing.T) {
	var fs Flights
	if fs.Join(key(1), 0, func() {}) == nil || fs.Join(key(1), 0, func() {}) != nil {
		t.Error("with no room for followers, want one member and no more")
	}
}
