package quarantine

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// Options configure a [Policy]. With the zero value it refuses nothing until
// [Policy.SetLimits] turns it on.
type Options struct {
	Limits Limits

	// Capacity is how many budgets each rule tracks. When that many are partly
	// spent they all stay so, and other clients pass uncounted until one has
	// refilled. The default is 32,768.
	Capacity int

	// Exempt lists the clients that are never refused: names, addresses, and
	// networks such as "10.0.0.0/8". They are matched against the client's
	// identity, so a client that has a name is exempt only by that name.
	Exempt []string
}

// A Policy is a [middleware.Policy]. It is safe for concurrent use, and starts
// no goroutine.
type Policy struct {
	exempt    exemptions
	failures  *limiter
	newShapes *limiter
	blame     blame

	setting sync.Mutex // keeps the limiters in step with limits
	limits  atomic.Pointer[Limits]
}

// A Rule is one of the two budgets.
type Rule string

// The rules.
const (
	Failures  Rule = "failures"   // failed creations, for each shape and client
	NewShapes Rule = "new_shapes" // creations, for each client
)

// An Entry describes a budget that is partly or wholly spent.
type Entry struct {
	Rule Rule
	// Client is the client's identity, cut to 128 bytes.
	Client string
	// Key and Name tell the shape, and are zero for [NewShapes]. Name is the
	// client's own text, cut to 128 bytes.
	Key  protocol.Key
	Name string
	// Until is when the client has a token again.
	Until time.Time
}

// Stats describe one rule.
type Stats struct {
	Rule Rule
	// Tracked is how many budgets are not full, of at most Capacity.
	Tracked, Capacity int
	// Refused counts the requests that found no token.
	Refused uint64
	// Untracked counts the requests that passed uncounted for lack of capacity.
	Untracked uint64
}

// New returns a policy, or an error that names the option at fault.
func New(o Options) (*Policy, error) {
	if o.Capacity < 0 {
		return nil, fmt.Errorf("quarantine: Capacity is %d, must be positive", o.Capacity)
	}
	exempt, err := parseExemptions(o.Exempt)
	if err != nil {
		return nil, err
	}
	capacity := cmp.Or(o.Capacity, 32768)
	p := &Policy{
		exempt:    exempt,
		failures:  newLimiter(Failures, capacity),
		newShapes: newLimiter(NewShapes, capacity),
		blame:     blame{seed: maphash.MakeSeed(), streaks: make(map[uint64]streak)},
	}
	if err := p.SetLimits(o.Limits); err != nil {
		return nil, err
	}
	return p, nil
}

// Admit takes a token of each rule, or refuses and takes none. Tokens go before
// the work starts, so that concurrent tries cannot overdraw a budget; settle
// gives back those that the outcome does not cost.
func (p *Policy) Admit(c middleware.Creation) (settle func(middleware.Outcome), ok bool) {
	if l := p.limits.Load(); l.Burst == 0 && l.NewShapeBurst == 0 || p.exempt.has(c.Client) {
		return nil, true
	}
	failure, ok := p.failures.reserve(account{client: c.Client, shape: c.Key, name: c.Name}, c.Rejected)
	if !ok {
		return nil, false
	}
	newShape, ok := p.newShapes.reserve(account{client: c.Client}, c.Rejected)
	if !ok {
		failure.settle(false)
		return nil, false
	}
	shape, began := c.Key, time.Now()
	return func(o middleware.Outcome) {
		atFault := p.blame.judge(shape, began, o)
		failure.settle(atFault)
		newShape.settle(atFault || o.Created)
	}, true
}

// Limits returns the limits in force, with their defaults filled in.
func (p *Policy) Limits() Limits { return *p.limits.Load() }

// SetLimits changes the limits, or changes nothing and returns an error that
// names the field at fault. Spent tokens stay spent, up to the new burst, and
// come back at the new pace. Turning a rule off thus forgets its budgets.
func (p *Policy) SetLimits(l Limits) error {
	l = l.withDefaults()
	if err := l.validate(); err != nil {
		return err
	}
	p.setting.Lock()
	defer p.setting.Unlock()
	p.failures.set(l.Burst, l.RefillEvery)
	p.newShapes.set(l.NewShapeBurst, l.NewShapeRefillEvery)
	p.limits.Store(&l)
	return nil
}

// List returns the budgets that are wholly spent, longest wait first.
func (p *Policy) List() []Entry {
	var list []Entry
	now := time.Now()
	for _, l := range p.limiters() {
		for _, e := range l.entries() {
			if e.Until.After(now) {
				list = append(list, e)
			}
		}
	}
	slices.SortFunc(list, func(a, b Entry) int {
		return cmp.Or(b.Until.Compare(a.Until), cmp.Compare(a.Client, b.Client), cmp.Compare(a.Name, b.Name))
	})
	return list
}

// Lift refills the budgets that match, those that have tokens left too, and
// returns their number.
func (p *Policy) Lift(match func(Entry) bool) int {
	lifted := 0
	for _, l := range p.limiters() {
		for key, e := range l.entries() {
			if match(e) {
				l.refill(key)
				lifted++
			}
		}
	}
	return lifted
}

// Stats returns the figures of both rules, on or off.
func (p *Policy) Stats() []Stats { return []Stats{p.failures.stats(), p.newShapes.stats()} }

func (p *Policy) limiters() []*limiter { return []*limiter{p.failures, p.newShapes} }
