package collapse

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	// privateFor is how long a shape is not collapsed after an answer that could
	// not be shared. Its followers would only wait, and then ask again.
	privateFor = time.Minute
	maxPrivate = 65_536
)

// privateShapes is the set of shapes that are not being collapsed.
type privateShapes struct {
	protocol protocol.Protocol
	latest   atomic.Pointer[time.Time] // of all expiries; after it, no shape need be identified

	mu     sync.Mutex
	expiry map[protocol.Key]time.Time
}

func (p *privateShapes) allExpired() bool {
	latest := p.latest.Load()
	return latest == nil || time.Now().After(*latest)
}

func (p *privateShapes) has(r *http.Request) bool {
	if p.allExpired() {
		return false
	}
	shape := p.protocol.Identify(r).Key
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Now().Before(p.expiry[shape])
}

// add makes room by dropping a shape at random, which costs its followers one wait.
func (p *privateShapes) add(r *http.Request) {
	shape := p.protocol.Identify(r).Key
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.allExpired() {
		p.expiry = make(map[protocol.Key]time.Time)
	}
	if len(p.expiry) >= maxPrivate {
		for other := range p.expiry {
			delete(p.expiry, other)
			break
		}
	}
	expiry := time.Now().Add(privateFor)
	p.expiry[shape] = expiry
	p.latest.Store(&expiry)
}
