package collapse

import (
	"context"
	"net/http"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// A group is one poll in flight, and the identical ones that wait for its answer.
type group struct {
	collapser *Collapser
	id        protocol.Key
	ctx       context.Context // of the shared request, which outlives any one client
	cancel    context.CancelFunc

	// Guarded by Collapser.mu.
	done       chan struct{} // made by the first follower, closed by the leader
	followers  int
	leaderGone bool
	over       bool // followers have been told

	// Set before done is closed.
	response *response // nil: each sends its own
	refused  bool      // the answer was a 503
}

type role bool

const leader, follower role = true, false

// join puts r into the group of polls like it, which it starts if there is none.
// It returns nil if r is to go by itself.
func (c *Collapser) join(r *http.Request) (g *group, leads bool) {
	if !c.opts.Protocol.IsPoll(r) || !collapsible(r) || c.private.has(r) {
		return nil, false
	}
	id := identity(r)

	c.mu.Lock()
	defer c.mu.Unlock()
	switch g = c.groups[id]; {
	case g == nil:
		g = &group{collapser: c, id: id}
		g.ctx, g.cancel = context.WithCancel(context.WithoutCancel(r.Context()))
		c.groups[id] = g
		return g, true
	case c.followers >= c.opts.MaxFollowers:
		return nil, false
	}
	if g.done == nil {
		g.done = make(chan struct{})
	}
	g.followers++
	c.followers++
	return g, false
}

// leave notes that a client has gone. When the last has, the shared request is
// canceled, and a newcomer starts a new one.
func (g *group) leave(who role) {
	c := g.collapser
	c.mu.Lock()
	defer c.mu.Unlock()
	if who == leader {
		g.leaderGone = true
	} else if !g.over {
		g.followers--
		c.followers--
	}
	g.abandonLocked()
}

// seal lets nobody else join, and reports whether anybody follows.
func (g *group) seal() (followed bool) {
	g.collapser.mu.Lock()
	defer g.collapser.mu.Unlock()
	g.sealLocked()
	return g.followers > 0
}

// publish hands resp to the followers. With nil, each sends its own request. Only
// the first call counts.
func (g *group) publish(resp *response) {
	c := g.collapser
	c.mu.Lock()
	defer c.mu.Unlock()
	if g.over {
		return
	}
	g.sealLocked()
	g.over, g.response = true, resp
	c.followers -= g.followers
	g.followers = 0
	if g.done != nil {
		close(g.done)
	}
	g.abandonLocked()
}

func (g *group) sealLocked() {
	if groups := g.collapser.groups; groups[g.id] == g {
		delete(groups, g.id)
	}
}

func (g *group) abandonLocked() {
	if g.leaderGone && g.followers == 0 {
		g.sealLocked()
		g.cancel()
	}
}
