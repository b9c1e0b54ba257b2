package diagnosis

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/gatekeeper/gatekeeper/internal/route"
	"github.com/gatekeeper/gatekeeper/internal/words"
)

// overLimit stands beside the router's reasons, for a connection that was refused.
const overLimit = "connections"

// Outside counts, from the start, what the process turns away before it reaches
// any shard. Either function may be nil.
type Outside struct {
	Unrouted           func(route.Reason) uint64
	RefusedConnections func() int64
}

// since returns the counts by reason that have been added to totals, and brings
// those up to date.
func (o Outside) since(totals map[string]int) map[string]int {
	added := make(map[string]int)
	note := func(reason string, total int) {
		if total > totals[reason] {
			added[reason], totals[reason] = total-totals[reason], total
		}
	}
	if o.RefusedConnections != nil {
		note(overLimit, int(o.RefusedConnections()))
	}
	if o.Unrouted != nil {
		for _, why := range route.Reasons() {
			note(why.String(), int(o.Unrouted(why)))
		}
	}
	return added
}

// turnedAway is a notice, because every shard finds it and any client can bring it
// about. It ignores a few strays among real traffic.
func turnedAway(r *Report) (headline, advice string) {
	counts := r.LastMinute.TurnedAway
	if len(counts) == 0 {
		return "", ""
	}
	reason := slices.MaxFunc(slices.Sorted(maps.Keys(counts)), func(a, b string) int { return cmp.Compare(counts[a], counts[b]) })
	switch n := counts[reason]; {
	case reason == overLimit:
		return fmt.Sprintf("The gate has refused %s over its limit in the last minute.", words.Count(n, "connection")),
			"Raise MAX_CONNECTIONS and the limit on open files, or add a replica."
	case n < max(3, r.LastMinute.Answers.Total()/20):
		return "", ""
	case reason == route.Untrusted.String():
		return fmt.Sprintf("The gate has refused %s in the last minute for a routing header that it does not believe.", requests(n)),
			"List the proxy that sets it in TRUSTED_PROXIES."
	default:
		return fmt.Sprintf("The gate has refused %s in the last minute whose shard was %s.", requests(n), reason),
			"Check what the clients send against ROUTE_BY and the names in UPSTREAMS."
	}
}
