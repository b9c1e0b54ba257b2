package proxy

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// lookupEvery is how long the addresses of a name are reused.
	lookupEvery = time.Second
	// lookupPatience bounds a lookup while there is an address to fall back on.
	lookupPatience = time.Second
	// unlistedFor is how long an address that works must have been missing from DNS
	// to be left. Some servers list only a part of the addresses each time.
	unlistedFor = time.Minute
	// noReturnFor is how long DNS cannot lead back to the address that was left.
	noReturnFor = 10 * time.Minute
	// addressTimeout is what one address gets of a dial while others are untried.
	addressTimeout = 2 * time.Second
)

// An addressBook chooses among the addresses of the upstream's name. Each may be an
// instance with handles of its own, and a client that is sent back and forth
// between two gives up. So all connections go to one address, until that fails
// or has left DNS.
type addressBook struct {
	host, port string
	lookup     func(ctx context.Context, host string) ([]string, error)
	logger     *slog.Logger

	mu       sync.Mutex
	listed   []string // by the last lookup
	lookedUp time.Time
	current  string    // empty before the first connection
	unlisted time.Time // since when lookups have lacked it, if they do
	reached  time.Time // when it last took a connection
	left     string    // the address before it
	moved    time.Time // when that was left
}

// connect calls dial for one address after another, and returns a connection to the
// one that is current by then.
func (b *addressBook) connect(ctx context.Context, dial func(context.Context, string) (*link, error)) (*link, error) {
	if err := b.refresh(ctx); err != nil {
		return nil, err
	}
	began := time.Now()
	from, candidates := b.candidates(began)
	var first error
	for i, addr := range candidates {
		l, err := b.try(ctx, dial, addr, i == len(candidates)-1)
		if err != nil {
			if first = cmp.Or(first, err); exhausted(err) || ctx.Err() != nil {
				break
			}
			continue
		}
		current := b.settle(from, addr, began, slices.Contains(candidates[:i], from))
		if current == addr {
			return l, nil
		}
		_ = l.Close()
		return b.try(ctx, dial, current, true)
	}
	return nil, first
}

func (b *addressBook) try(ctx context.Context, dial func(context.Context, string) (*link, error), addr string, last bool) (*link, error) {
	if !last {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, addressTimeout)
		defer cancel()
	}
	return dial(ctx, net.JoinHostPort(addr, b.port))
}

// refresh looks the name up if that is due. It fails only if no address is known.
func (b *addressBook) refresh(ctx context.Context) error {
	b.mu.Lock()
	known, due := len(b.listed) > 0, time.Since(b.lookedUp) >= lookupEvery
	if due {
		b.lookedUp = time.Now()
	}
	b.mu.Unlock()
	if known && !due {
		return nil
	}
	if known {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, lookupPatience)
		defer cancel()
	}

	listed, err := b.lookup(ctx, b.host)
	if err != nil && known {
		return nil
	} else if err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.listed = listed
	if b.current == "" || slices.Contains(listed, b.current) {
		b.unlisted = time.Time{}
	} else if b.unlisted.IsZero() {
		b.unlisted = time.Now()
	}
	return nil
}

// candidates returns the current address, and all in the order to try them in.
func (b *addressBook) candidates(now time.Time) (current string, order []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.current == "" {
		return "", b.listed
	}
	others := slices.DeleteFunc(slices.Clone(b.listed), func(addr string) bool { return addr == b.current })
	withdrawn := !b.unlisted.IsZero() && now.Sub(b.unlisted) >= unlistedFor
	if withdrawn && (now.Sub(b.moved) >= noReturnFor || !slices.Contains(others, b.left)) {
		return b.current, append(others, b.current)
	}
	return b.current, slices.Insert(others, 0, b.current)
}

// settle makes addr, which has taken a connection, the current address in place of
// from, and returns the one that is current afterwards. It declines if another dial
// has chosen first, or if from failed this dial but has taken another since it began.
func (b *addressBook) settle(from, addr string, began time.Time, fromFailed bool) string {
	b.mu.Lock()
	moves := addr != b.current && from == b.current && (!fromFailed || !b.reached.After(began))
	if moves {
		b.left, b.current, b.unlisted = from, addr, time.Time{}
		if from != "" {
			b.moved = time.Now()
		}
	}
	if addr == b.current {
		b.reached = time.Now()
	}
	current := b.current
	b.mu.Unlock()

	if moves && from != "" {
		b.logger.Info("moved to another address of the upstream", "from", from, "to", addr)
	}
	return current
}

// lastMove returns when an address was last left. Older connections may lead there.
func (b *addressBook) lastMove() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.moved
}
