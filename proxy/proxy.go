// Package proxy carries a request to one upstream, and its response back. It
// knows nothing of shapes.
//
// It is transparent: the target goes byte for byte, bodies are never decoded, and
// only hop-by-hop and forwarding headers change, and a Location that names the
// upstream. A response that is cut upstream is cut for the client too.
//
// Unlike net/http's transport it never sends a request twice behind the gate's
// back. It reports what goes wrong through [middleware.Report], and resends only
// a GET or HEAD that found a reused connection closed. It reads nothing of a body
// until it has a connection, so a request that could not be sent is still whole.
//
// Where the upstream's name has several addresses, it keeps to one while that works.
//
// A GET or HEAD without a body, which is nearly all of a sync service's traffic,
// takes the direct path: its own goroutine writes it and reads the response, and
// while it is parked it holds no buffer. Everything else goes through
// httputil.ReverseProxy. Both speak HTTP/1.1 to the upstream.
package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"golang.org/x/time/rate"

	"github.com/gatekeeper/gatekeeper/middleware"
)

// Options configures a [Proxy].
type Options struct {
	// Upstream is an http or https URL, with an optional base path. Required.
	Upstream *url.URL
	// ResponseTimeout bounds the wait for the upstream's headers, from the end of the
	// request's body, and each wait for it to take more of that body. Default 120s.
	ResponseTimeout time.Duration
	// TLS configures connections to an https upstream. Default: the system's roots.
	TLS *tls.Config
	// TrustedProxies lists the peers whose forwarding headers are passed on. Those
	// of any other peer are replaced. Default none.
	TrustedProxies []netip.Prefix
	// Propagator writes the request's trace context into the upstream's request.
	// Default none: trace headers pass like any other.
	Propagator propagation.TextMapPropagator
	// Dial opens a connection. It is given the upstream's host and port as they are,
	// and the proxy then looks no name up. Default: a net.Dialer's.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// Budget is asked for each connection, and may close idle ones. Default: no limit.
	Budget Budget
	// Logger is told why the upstream cannot be reached, at most once in 10s, until
	// the proxy is closed. Default none.
	Logger *slog.Logger
}

// A Proxy is an http.Handler that forwards every request to its upstream. It is
// safe for concurrent use.
type Proxy struct {
	opts     Options
	basePath string      // escaped, with no slash at its end
	tls      *tls.Config // nil for http

	addresses       *addressBook
	roundTrip       roundTrip
	direct          pool[*conn]
	spares          pool[*spare]
	connectingAhead sync.Mutex
	general         pool[*clientConn]
	transport       *http.Transport // makes the general path's connections, and pools none
	dialLog         rate.Sometimes
	leaveBudget     func()
	closed          atomic.Bool
}

// New returns a proxy, or an error that says what is wrong with the options.
func New(opts Options) (*Proxy, error) {
	u := opts.Upstream
	switch {
	case u == nil, u.Scheme != "http" && u.Scheme != "https", u.Hostname() == "":
		return nil, errors.New("proxy: option Upstream must be an http or https URL with a host")
	case u.User != nil, u.RawQuery != "", u.Fragment != "":
		return nil, errors.New("proxy: option Upstream may have a path, but no user, query or fragment")
	case opts.ResponseTimeout < 0:
		return nil, fmt.Errorf("proxy: option ResponseTimeout is %v: must be above 0s", opts.ResponseTimeout)
	}
	opts.ResponseTimeout = cmp.Or(opts.ResponseTimeout, 120*time.Second)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	opts.Budget = cmp.Or[Budget](opts.Budget, unlimited{})
	lookup := func(_ context.Context, host string) ([]string, error) { return []string{host}, nil }
	if opts.Dial == nil {
		opts.Dial, lookup = new(net.Dialer).DialContext, net.DefaultResolver.LookupHost
	}

	p := &Proxy{
		opts:      opts,
		addresses: &addressBook{host: u.Hostname(), port: cmp.Or(u.Port(), defaultPort(u.Scheme)), lookup: lookup, logger: opts.Logger},
		basePath:  strings.TrimRight(u.EscapedPath(), "/"),
		direct:    pool[*conn]{maxIdleTime: directIdleTime},
		spares:    pool[*spare]{maxIdleTime: spareIdleTime},
		general:   pool[*clientConn]{maxIdleTime: generalIdleTime},
		dialLog:   rate.Sometimes{Interval: 10 * time.Second},
	}
	if u.Scheme == "https" {
		p.tls = cmp.Or(opts.TLS, &tls.Config{}).Clone()
		p.tls.ServerName = cmp.Or(p.tls.ServerName, u.Hostname())
		p.tls.NextProtos = []string{"http/1.1"}
		p.tls.ClientSessionCache = cmp.Or(p.tls.ClientSessionCache, tls.NewLRUClientSessionCache(0))
	}
	p.transport = newTransport(opts.ResponseTimeout)
	p.leaveBudget = opts.Budget.OnShortage(func() bool { return p.spares.closeOne() || p.general.closeOne() || p.direct.closeOne() })
	return p, nil
}

// ServeHTTP forwards r. If the response is cut after it has begun, it panics with
// http.ErrAbortHandler, so that the server cuts it for the client too.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path, err := p.upstreamPath(r)
	switch {
	case err != nil:
		answer(w, r, http.StatusBadRequest, err.Error())
	case resendable(r) && !wantsWebSocket(r):
		p.serveDirect(w, r, path)
	default:
		p.serveGeneral(w, r, path)
	}
}

// Forwards tells a gate that the proxy takes any path, so that health may be asked
// through it.
func (*Proxy) Forwards() {}

// Close closes the idle connections, and each of the others when its request ends.
func (p *Proxy) Close() {
	p.closed.Store(true)
	p.leaveBudget()
	p.spares.close()
	p.direct.close()
	p.general.close()
}

// notBefore returns the age limit of the connections that r may use. Older ones may
// lead to an instance that has been replaced.
func (p *Proxy) notBefore(r *http.Request) time.Time {
	gate, moved := middleware.NotBefore(r.Context()), p.addresses.lastMove()
	if gate.After(moved) {
		return gate
	}
	return moved
}
