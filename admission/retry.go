package admission

import (
	"math/rand/v2"
	"time"
)

// Returns are spread over at least minSpread and at most maxSpread seconds.
const (
	minSpread = 5
	maxSpread = 30
)

// Jitter returns 1 to 5 whole seconds at random. It spreads the returns of those
// who add nothing to a bucket's backlog, and so need no booking.
func Jitter() time.Duration {
	return time.Duration(1+rand.IntN(minSpread)) * time.Second
}

// A schedule counts, for each of the coming seconds, those who were told to return
// in it.
type schedule struct {
	slots [maxSpread + 1]slot // a ring, indexed by Unix time
	last  int64               // the latest second with a booking
	// jobs remembers which work is booked. A job that has been pushed out by
	// another is booked again, which only spreads the returns a little further.
	jobs *[1024]booking // made by the first booking
}

type booking struct {
	job    uint64
	second int64
}

type slot struct {
	second   int64
	bookings int
}

// book takes the first second that has fewer bookings than can be served in it,
// filling the first few evenly. If all are full it takes the emptiest.
func (s *schedule) book(now time.Time, rate float64, job uint64) time.Duration {
	current := now.Unix()
	if s.jobs == nil {
		s.jobs = new([1024]booking)
	}
	booked := &s.jobs[job%uint64(len(s.jobs))]
	if job != 0 && booked.job == job && booked.second > current {
		return Jitter()
	}
	best := s.slot(current + 1)
	for ahead := int64(2); ahead <= maxSpread; ahead++ {
		if ahead > minSpread && float64(best.bookings) < rate {
			break
		}
		if p := s.slot(current + ahead); p.bookings < best.bookings {
			best = p
		}
	}
	best.bookings++
	*booked = booking{job, best.second}
	s.last = max(s.last, best.second)
	return time.Duration(best.second-current) * time.Second
}

func (s *schedule) slot(second int64) *slot {
	p := &s.slots[second%int64(len(s.slots))]
	if p.second != second {
		*p = slot{second: second}
	}
	return p
}

// expects reports whether anybody is still to return.
func (s *schedule) expects(now time.Time) bool { return s.last >= now.Unix() }

// due counts the bookings of the seconds to come.
func (s *schedule) due(now time.Time) (n int) {
	for _, p := range s.slots {
		if p.second > now.Unix() {
			n += p.bookings
		}
	}
	return n
}
