package collapse

import (
	"cmp"
	"fmt"
	"net/netip"
	"runtime/debug"
	"time"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// NoCache is the [Options.CacheSize] that keeps nothing. Requests in flight are
// still shared, within 32 MiB.
const NoCache = -1

// noCacheBuffer is the memory for bodies in flight under [NoCache].
const noCacheBuffer = 32 << 20

// Options configures a [Collapser]. The zero value suits Electric.
type Options struct {
	// Protocol says which requests may share an answer. Default [protocol.Electric].
	Protocol protocol.Protocol
	// MaxFollowers bounds the requests that wait for another's answer, in all.
	// Past it, a request goes on by itself, and needs a permit. Default 100,000.
	MaxFollowers int
	// StallTimeout is how long a client of a shared or kept answer may accept
	// nothing before it is cut. Default 30s.
	StallTimeout time.Duration
	// CacheSize bounds the bytes of all answers in memory: those that are kept,
	// those in flight, and those that slow clients still read. Default 256 MiB, or
	// an eighth of Go's memory limit if that is less. [NoCache] keeps nothing.
	CacheSize int64
	// IgnoreHeaders names more request headers in which clients that share an
	// answer may differ. A name that ends in "*" is a prefix. Each must pass
	// [CheckIgnoreHeader]. If the gate reads a priority from a header, name it here.
	IgnoreHeaders []string
	// KeyHeaders is the gate's option of that name. These headers always keep
	// requests apart.
	KeyHeaders []string
	// ClientHeader is the header by which the gate names clients. Requests that
	// name their resource in the URL may differ in it, and go upstream without it.
	// If the upstream then refuses, or answers privately, they are sent with it.
	ClientHeader string
	// TrustedProxies is the proxy's option of that name. The upstream is sent the
	// X-Forwarded headers of these peers alone, so they share nothing with others.
	TrustedProxies []netip.Prefix
}

// filled returns the options with their defaults, or an error that names a bad one.
func (o Options) filled() (Options, error) {
	switch {
	case o.MaxFollowers < 0:
		return o, fmt.Errorf("option MaxFollowers is %d: must be at least 1", o.MaxFollowers)
	case o.StallTimeout < 0:
		return o, fmt.Errorf("option StallTimeout is %v: must be above 0s", o.StallTimeout)
	case o.CacheSize < NoCache:
		return o, fmt.Errorf("option CacheSize is %d: must be a number of bytes, or NoCache", o.CacheSize)
	case o.Protocol == nil:
		o.Protocol = protocol.Electric()
	}
	o.MaxFollowers = cmp.Or(o.MaxFollowers, 100_000)
	o.StallTimeout = cmp.Or(o.StallTimeout, 30*time.Second)
	o.CacheSize = cmp.Or(o.CacheSize, min(256<<20, debug.SetMemoryLimit(-1)/8)) // a negative limit changes nothing
	return o, nil
}
