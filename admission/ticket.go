package admission

import (
	"fmt"
	"strings"
	"time"
)

// A Ticket says who waits, and for what. The zero Ticket is valid.
type Ticket struct {
	// Client names who waits. Each client has one vote, however much it asks for.
	Client string
	// Background tickets are served only when no client's can be.
	Background bool
	// Priority comes before every other consideration among clients.
	Priority Priority
	// Job is a hash of the work, the same for all who want that work done. Zero is
	// a job like no other.
	Job uint64
	// Kind groups jobs that cost about the same, and that fail together.
	Kind Kind
	// Since is when the request began to wait. Zero means now.
	Since time.Time
	// Scout marks the first check of a kind that is in doubt. It goes before all
	// others, and up to Floor scouts may pass a full window, though never Limit.
	Scout bool
	// Lasting marks a poll or a stream. Under a fixed limit it waits behind short
	// requests, and leaves the last fiftieth of the permits to them.
	Lasting bool
}

// A Kind is a group of jobs that behave alike. The zero Kind holds the jobs of
// which nothing is known, and is never blamed for a failure.
type Kind struct {
	// Table is the table's name, which the caller has normalized.
	Table string
	// Subquery says that the job reads other tables too.
	Subquery bool
}

// A Priority ranks waiters. Each leaves a tenth of the work to those below it.
type Priority int8

// The priorities. The zero value is Normal.
const (
	Low Priority = iota - 1
	Normal
	High
)

var priorityNames = [...]string{"low", "normal", "high"}

// ParsePriority reads high, normal or low, in any case and with any space around.
func ParsePriority(s string) (Priority, error) {
	for p := Low; p <= High; p++ {
		if strings.EqualFold(strings.TrimSpace(s), p.String()) {
			return p, nil
		}
	}
	return Normal, fmt.Errorf("priority is %q: must be high, normal or low", s)
}

// String returns the name that [ParsePriority] reads.
func (p Priority) String() string { return priorityNames[p.clamp()-Low] }

// MarshalText encodes the priority as its name.
func (p Priority) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText decodes a name as [ParsePriority] does.
func (p *Priority) UnmarshalText(text []byte) error {
	parsed, err := ParsePriority(string(text))
	if err == nil {
		*p = parsed
	}
	return err
}

func (p Priority) clamp() Priority { return min(max(p, Low), High) }

// A rank is a place in the order of precedence. The lowest is served first.
type rank uint8

// Each group of tickets has one rank for each priority, the highest first.
const (
	scouts rank = iota * priorities
	short
	lasting
	background
	ranks

	priorities = 3
)

func (r rank) group() rank { return r - r%priorities }

// standing is the rank that a ticket lends to its job, whoever acquires for it.
func (t Ticket) standing() rank {
	group := short
	if t.Background {
		group = background
	}
	return group + rank(High-t.Priority.clamp())
}

// group is the group of ranks in which the ticket's own request waits, unless it
// waits in the background.
func (t Ticket) group(s Settings) rank {
	switch {
	case t.Scout:
		return scouts
	case t.Lasting && !s.adaptive():
		return lasting
	}
	return short
}
