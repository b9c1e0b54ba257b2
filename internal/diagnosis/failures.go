package diagnosis

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxFailures      = 500
	maxFailingTables = 64

	// A table has recovered after this many successes in a row, or after one and
	// quietFor without a failure. It is forgotten after forgetAfter without one.
	successesToRecover = 20
	quietFor           = 10 * time.Second
	forgetAfter        = time.Minute
)

// A Failure is a request that got an error, a broken body or no answer. The
// gate's refusals are not failures, and neither is a 409.
type Failure struct {
	Time      time.Time `json:"time"`
	Answer    Answer    `json:"answer"`
	Table     string    `json:"table"`
	Key       string    `json:"key"`
	Client    string    `json:"client"`
	RequestID string    `json:"request_id,omitempty"`
}

// An Answer is what a client got: a status such as "500", or one of these.
type Answer string

const (
	// Cut says that the body broke off.
	Cut Answer = "cut"
	// Unanswered says that the client gave up waiting for the upstream.
	Unanswered Answer = "unanswered"
)

// inClass reports whether the answer is a status that begins with a digit.
func (a Answer) inClass(digit string) bool { return strings.HasPrefix(string(a), digit) }

// Streak is a table's failures since it last worked.
type Streak struct {
	Failures int       `json:"failures"`
	Answer   Answer    `json:"answer"` // the latest
	Since    time.Time `json:"since"`

	last      time.Time
	successes int // since last
}

func (s *Streak) over(now time.Time) bool {
	quiet := now.Sub(s.last)
	return s.successes >= successesToRecover || s.successes > 0 && quiet >= quietFor || quiet >= forgetAfter
}

// telling reports whether the streak is more than a stray error.
func (s *Streak) telling() bool {
	return s.Failures >= 3 || s.successes == 0 && s.Answer.inClass("5")
}

// failures remembers the latest failures, and each table's streak.
type failures struct {
	streaking atomic.Bool // spares successes the lock while nothing fails

	mu      sync.Mutex
	recent  []Failure // oldest first
	streaks map[string]*Streak
}

func (f *failures) add(failure Failure) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.recent = last(append(f.recent, failure), maxFailures)

	s := f.streaks[failure.Table]
	if s == nil || s.over(failure.Time) {
		f.makeRoomLocked()
		s = &Streak{Since: failure.Time}
		f.streaks[failure.Table] = s
	}
	s.Failures++
	s.Answer, s.last, s.successes = failure.Answer, failure.Time, 0
	f.streaking.Store(true)
}

// makeRoomLocked drops the shortest streak, so that made-up table names cannot
// push out one that really fails.
func (f *failures) makeRoomLocked() {
	if f.streaks == nil {
		f.streaks = make(map[string]*Streak)
	}
	if len(f.streaks) >= maxFailingTables {
		delete(f.streaks, slices.MinFunc(slices.Collect(maps.Keys(f.streaks)), func(a, b string) int {
			return cmp.Compare(f.streaks[a].Failures, f.streaks[b].Failures)
		}))
	}
}

func (f *failures) succeed(table string) {
	if !f.streaking.Load() {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if s := f.streaks[table]; s != nil {
		s.successes++
	}
}

// sweep forgets the streaks that are over, and returns the telling ones by table.
func (f *failures) sweep(now time.Time) map[string]Streak {
	f.mu.Lock()
	defer f.mu.Unlock()
	telling := make(map[string]Streak)
	for table, s := range f.streaks {
		if s.over(now) {
			delete(f.streaks, table)
		} else if s.telling() {
			telling[table] = *s
		}
	}
	f.streaking.Store(len(f.streaks) > 0)
	return telling
}

func (f *failures) latest() []Failure {
	f.mu.Lock()
	defer f.mu.Unlock()
	return newestFirst(f.recent)
}

// last returns the last n elements of s, or all if there are fewer.
func last[T any](s []T, n int) []T { return s[max(0, len(s)-n):] }

func newestFirst[T any](s []T) []T {
	s = append([]T{}, s...)
	slices.Reverse(s)
	return s
}
