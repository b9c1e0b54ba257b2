package shapecache

import (
	"container/list"
	"sync"
)

// patience is how many leaders in a row may be rejected before a flight opens.
const patience = 2

// A Role is what a member of a flight is to do.
type Role uint8

const (
	// Following waits for another member.
	Following Role = iota
	// First queues for a permit, and leads the flight while it holds one.
	First
	// Second tries too, because the first is overdue. It does the same work, so the
	// first's permit stands for both.
	Second
	// Alone queues beside all the others, because the flight has opened.
	Alone
	// Found says that a leader has landed the flight, and the resource exists.
	Found
	// Missing says the same of a resource that does not.
	Missing
)

// Flights is the shared call: of the requests that need the same thing done, one
// at a time tries. If it leaves without a result the next takes its place, so a
// failure wakes one request, and nobody inherits another's error.
//
// The zero value is ready to use, and safe for concurrent use.
type Flights struct {
	mu        sync.Mutex
	flights   map[Key]*flight
	followers int
}

type flight struct {
	key        Key
	others     list.List // of *Member: all but the first
	first      *Member
	second     *Member // the one that is not overdue
	rejections int
}

// A Member is one request's place in a flight. It is safe for concurrent use.
type Member struct {
	flights *Flights
	flight  *flight // nil once it has left or landed
	place   *list.Element
	role    Role
	overdue bool
	wake    func()
}

// Join adds a request to the flight for key, which it starts if there is none. It
// returns nil if the request would have to follow while maxFollowers do. Otherwise
// the caller must call [Member.Leave].
//
// Wake is called when the member's role has changed. It must not block, nor call
// the member.
func (fs *Flights) Join(key Key, maxFollowers int, wake func()) *Member {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	m := &Member{flights: fs, flight: fs.flights[key], wake: wake}
	switch {
	case m.flight == nil:
		if fs.flights == nil {
			fs.flights = make(map[Key]*flight)
		}
		m.flight, m.role = &flight{key: key, first: m}, First
		fs.flights[key] = m.flight
	case fs.followers >= maxFollowers:
		return nil
	default:
		m.place = m.flight.others.PushBack(m)
		fs.followers++
		m.flight.relieveLocked(nil)
	}
	return m
}

// Len counts the flights.
func (fs *Flights) Len() int {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return len(fs.flights)
}

// Followers counts the members that are [Following].
func (fs *Flights) Followers() int {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return fs.followers
}

// Role returns the member's role.
func (m *Member) Role() Role {
	m.flights.mu.Lock()
	defer m.flights.mu.Unlock()
	return m.role
}

// Land gives the result, [Found] or [Missing], to all other members.
func (m *Member) Land(result Role) {
	m.update(func(f *flight) {
		m.wake = func() {}
		m.flights.assignLocked(f, result)
		if newer := m.flights.flights[f.key]; newer != nil { // this one had opened
			m.flights.assignLocked(newer, result)
		}
	})
}

// Reject notes that the upstream refused the leader for a reason that may be the
// leader's own, such as its credentials, or may be everybody's. The second time,
// the flight opens.
func (m *Member) Reject() {
	m.update(func(f *flight) {
		if f.rejections++; f.rejections == patience {
			m.flights.assignLocked(f, Alone)
		}
	})
}

// Overdue says that the member has long had no answer, so its request may be lost.
// Whenever that is so for all that have been sent, another member becomes [Second].
func (m *Member) Overdue() {
	m.update(func(f *flight) {
		m.overdue = true
		f.relieveLocked(m)
	})
}

// Open lets every member go by itself, rather than one after another.
func (m *Member) Open() {
	m.update(func(f *flight) {
		if f.rejections < patience {
			f.rejections = patience
			m.flights.assignLocked(f, Alone)
		}
	})
}

// Leave gives up the member's place. Further calls do nothing.
func (m *Member) Leave() {
	m.update(func(f *flight) {
		fs := m.flights
		m.flight = nil
		switch next := f.others.Front(); {
		case m != f.first:
			f.others.Remove(m.place)
			if m.role == Following {
				fs.followers--
			}
			f.relieveLocked(m)
		case next != nil && m.role == First:
			f.first = f.others.Remove(next).(*Member)
			f.first.assignLocked(First)
			f.relieveLocked(f.first)
		default:
			f.first = nil
			fs.retireLocked(f)
		}
	})
}

func (m *Member) update(edit func(*flight)) {
	m.flights.mu.Lock()
	defer m.flights.mu.Unlock()
	if m.flight != nil {
		edit(m.flight)
	}
}

// relieveLocked gives a flight whose first is overdue a second, unless it has one other than
// spent. That is the newest follower, since the oldest may have come with the first, from a
// client whose requests all hang.
func (f *flight) relieveLocked(spent *Member) {
	if f.second == spent {
		f.second = nil
	}
	if f.second != nil || f.first == nil || !f.first.overdue {
		return
	}
	for e := f.others.Back(); e != nil; e = e.Prev() {
		if m := e.Value.(*Member); m.role == Following {
			f.second = m
			m.assignLocked(Second)
			return
		}
	}
}

func (m *Member) assignLocked(role Role) {
	if m.role == Following {
		m.flights.followers--
	}
	if m.role = role; role >= Found {
		m.flight = nil
	}
	m.wake()
}

// assignLocked gives all members one role, and lets newcomers start afresh.
func (fs *Flights) assignLocked(f *flight, role Role) {
	fs.retireLocked(f)
	if f.first != nil {
		f.first.assignLocked(role)
	}
	for e := f.others.Front(); e != nil; e = e.Next() {
		e.Value.(*Member).assignLocked(role)
	}
}

func (fs *Flights) retireLocked(f *flight) {
	if fs.flights[f.key] == f {
		delete(fs.flights, f.key)
	}
}
