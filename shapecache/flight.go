package shapecache

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/gatekeeper/gatekeeper/admission"
)

// ErrLanded says that another request has made the resource ready.
var ErrLanded = errors.New("shapecache: the resource is ready")

// patience is how many leaders in a row may be rejected before a flight opens.
const patience = 2

// Flights groups the requests for each resource that is being created. The zero
// value is ready to use, and safe for concurrent use.
//
// Within a flight, each client has one turn, and the flight has one helm. A
// request that has its client's turn queues for a permit, and the first to be
// admitted takes the helm and leads. Both are channels with room for one, which
// Go serves in order, so a leader that fails wakes one successor and not all.
type Flights struct {
	followers atomic.Int64

	mu      sync.Mutex
	flights map[Key]*flight
}

type flight struct {
	helm   chan struct{}
	open   chan struct{}   // closed when everybody is to go alone
	landed context.Context // done when the resource is ready
	land   context.CancelFunc

	// Guarded by Flights.mu.
	turns      map[admission.Ticket]*turn
	rejections int
}

type turn struct {
	held  chan struct{}
	seats int // guarded by Flights.mu
}

// Followers counts the requests that are waiting for another request.
func (fs *Flights) Followers() int { return int(fs.followers.Load()) }

// Join seats a request in the flight for key, which it starts if there is none.
// The caller must call [Seat.Leave].
func (fs *Flights) Join(key Key, t admission.Ticket) *Seat {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f := fs.flights[key]
	if f == nil {
		f = &flight{helm: make(chan struct{}, 1), open: make(chan struct{}), turns: map[admission.Ticket]*turn{}}
		f.landed, f.land = context.WithCancel(context.Background())
		if fs.flights == nil {
			fs.flights = make(map[Key]*flight)
		}
		fs.flights[key] = f
	}
	own := f.turns[t]
	if own == nil {
		own = &turn{held: make(chan struct{}, 1)}
		f.turns[t] = own
	}
	own.seats++
	return &Seat{flights: fs, flight: f, turn: own, key: key, ticket: t}
}

// retireLocked makes the next request for key start a new flight.
func (fs *Flights) retireLocked(key Key, f *flight) {
	if fs.flights[key] == f {
		delete(fs.flights, key)
	}
}
