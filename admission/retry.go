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

// A diary counts, for each of the coming seconds, those who were told to return
// in it.
type diary struct {
	pages [maxSpread + 1]page // a ring, indexed by Unix time
	last  int64               // the latest second with a booking
	// jobs remembers which work is booked. A job that has been pushed out by
	// another is booked again, which only spreads the returns a little further.
	jobs [1024]booking
}

type booking struct {
	job    uint64
	second int64
}

type page struct {
	second   int64
	bookings int
}

// book takes the first second that has fewer bookings than can be served in it,
// filling the first few evenly. If all are full it takes the emptiest.
func (d *diary) book(now time.Time, rate float64, job uint64) time.Duration {
	today := now.Unix()
	booked := &d.jobs[job%uint64(len(d.jobs))]
	if job != 0 && booked.job == job && booked.second > today {
		return Jitter()
	}
	best := d.page(today + 1)
	for ahead := int64(2); ahead <= maxSpread; ahead++ {
		if ahead > minSpread && float64(best.bookings) < rate {
			break
		}
		if p := d.page(today + ahead); p.bookings < best.bookings {
			best = p
		}
	}
	best.bookings++
	*booked = booking{job, best.second}
	d.last = max(d.last, best.second)
	return time.Duration(best.second-today) * time.Second
}

func (d *diary) page(second int64) *page {
	p := &d.pages[second%int64(len(d.pages))]
	if p.second != second {
		*p = page{second: second}
	}
	return p
}

// expects reports whether anybody is still to return.
func (d *diary) expects(now time.Time) bool { return d.last >= now.Unix() }

// due counts the bookings of the seconds to come.
func (d *diary) due(now time.Time) (n int) {
	for _, p := range d.pages {
		if p.second > now.Unix() {
			n += p.bookings
		}
	}
	return n
}
