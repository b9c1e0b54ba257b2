package collapse

import (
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
type privateShapes map[protocol.Key]time.Time

func (p privateShapes) has(shape protocol.Key) bool {
	until, ok := p[shape]
	if ok && time.Now().After(until) {
		delete(p, shape)
		return false
	}
	return ok
}

// add makes room by dropping a shape at random, which costs its followers one wait.
func (p privateShapes) add(shape protocol.Key) {
	if len(p) >= maxPrivate {
		for other := range p {
			delete(p, other)
			break
		}
	}
	p[shape] = time.Now().Add(privateFor)
}
