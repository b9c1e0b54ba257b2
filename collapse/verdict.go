package collapse

import (
	"net/http"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// A verdict is what the head of a response says of who else may have it.
type verdict struct {
	status    int
	page      protocol.Page
	trip      middleware.Trip
	switching bool
	shared    bool     // followers may have it
	varies    []string // the headers on which it depends, and in which they may differ

	sent, received time.Time
	asked          evidence      // how current it is
	lifetime       time.Duration // as its headers say
}

// judge reads the head of the response.
func (t *tap) judge() verdict {
	f, q, header := t.flight, &t.q, t.header
	v := verdict{
		status: t.status, page: f.c.opts.Protocol.Page(protocol.Answer{Status: t.status, Header: header}),
		trip: f.party.Trip(), received: time.Now(),
	}
	depends := func(name string) {
		if f.c.rules.ignores(name, q.read) {
			v.varies = append(v.varies, name)
		}
	}
	for name := range tokens(header["Vary"]) {
		depends(http.CanonicalHeaderKey(name))
	}
	if gate := v.trip.Gate; gate != nil {
		v.switching = gate.Belief(v.trip.Key).Switching
		for _, name := range gate.KeyHeaders() {
			depends(name)
		}
	}
	v.varies = sortedSet(v.varies)

	// A poll is answered when there is news, so the time that it took is not its age. Any
	// answer is as much older as a cache further in has said.
	v.sent = f.sent(v.trip, v.received)
	asked, age := v.sent, seconds(header.Get("Age"))
	if q.read.Mode == protocol.Poll {
		asked = v.received
	}
	v.asked = evidence{asked.Add(-age), f.started.doubts}
	v.lifetime = lifetimeOf(header, t.outer, v.received)
	v.shared = (v.lifetime > age || v.trip.Fleeting && !personal(header, t.outer)) && !v.trip.Unframed && checkable(header)
	return v
}

// good reports whether the upstream served the request.
func (v *verdict) good() bool { return v.status/100 == 2 || v.status == http.StatusNotModified }
