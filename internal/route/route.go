// Package route sends each request to one of several shards.
//
// A request reaches the shard that it names, or none: there is no default, and a
// shard that is down is never replaced by another, whose data or handles would
// be the wrong ones. Only requests that concern no data, such as CORS
// preflights, go to any shard. No answer tells which shards there are.
package route

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/gatekeeper/gatekeeper/internal/reply"
	"github.com/gatekeeper/gatekeeper/internal/trust"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// A Shard is one place that requests may go.
type Shard struct {
	Name    string // in lower case
	Handler http.Handler
	Up      func() bool // whether its upstream answers
}

// Options configures a [Router].
type Options struct {
	Rule   Rule
	Shards []Shard
	// TrustedProxies lists the peers from which a routing header is believed.
	TrustedProxies trust.Proxies
	// Protocol and KeyHeaders say which shape a request means, for [Shape].
	Protocol   protocol.Protocol
	KeyHeaders []string
	// Unrouted, if set, is mounted around the answer to a request that has no shard.
	Unrouted func(http.Handler) http.Handler
}

// A Router is the handler in front of all shards. It is safe for concurrent use.
type Router struct {
	opts    Options
	byName  map[string]*Shard
	byShape *shapeTable // for Shape only
	vary    []string    // for Header only

	refusals [len(reasons)]http.Handler
	refused  [len(reasons)]atomic.Uint64
}

// New returns a router, or an error that says what is wrong with the options.
func New(opts Options) (*Router, error) {
	if opts.Rule.Source == "" || len(opts.Shards) == 0 {
		return nil, errors.New("route: a rule and a shard are required")
	}
	rt := &Router{opts: opts, byName: make(map[string]*Shard, len(opts.Shards))}
	for _, shard := range opts.Shards {
		if rt.byName[shard.Name] != nil {
			return nil, fmt.Errorf("route: two shards are called %q", shard.Name)
		}
		rt.byName[shard.Name] = &shard
	}
	for _, why := range Reasons() {
		answer := why.answer(opts.Rule)
		rt.refusals[why] = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { reply.Error(w, r, answer) })
		if opts.Unrouted != nil {
			rt.refusals[why] = opts.Unrouted(rt.refusals[why])
		}
	}
	switch opts.Rule.Source {
	case Shape:
		rt.byShape = newShapeTable(opts)
	case Header:
		rt.vary = []string{opts.Rule.Name}
	}
	return rt, nil
}

func (rt *Router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	shard, why := rt.choose(r, rt.opts.Rule.Source != Header || rt.opts.TrustedProxies.HasPeer(r.RemoteAddr))
	switch {
	case shard != nil:
	case rt.opts.Rule.Source == Shape, isPreflight(r):
		// A browser that fails its preflight hides the cause from the page, and it
		// sends no header of the page's own with one.
		shard = rt.anyShard()
	default:
		rt.refused[why].Add(1)
		rt.refusals[why].ServeHTTP(w, r)
		return
	}
	if rt.vary != nil {
		// Shards answer the same URLs, and call their answers public.
		w.Header()["Vary"] = rt.vary
	}
	shard.Handler.ServeHTTP(w, r)
}

// Route returns the name of the shard that r would reach from a trusted proxy.
func (rt *Router) Route(r *http.Request) (string, error) {
	switch shard, why := rt.choose(r, true); {
	case shard != nil:
		return shard.Name, nil
	case rt.opts.Rule.Source == Shape:
		return rt.anyShard().Name, nil
	default:
		return "", errors.New(why.answer(rt.opts.Rule).Message)
	}
}

// Refused returns how many requests have found no shard for that reason.
func (rt *Router) Refused(why Reason) uint64 { return rt.refused[why].Load() }

// choose returns r's shard, or nil and why it has none.
func (rt *Router) choose(r *http.Request, trusted bool) (*Shard, Reason) {
	var name string
	switch rule := rt.opts.Rule; rule.Source {
	case Shape:
		return rt.byShape.shardOf(r), Missing
	case Host:
		name = hostname(r.Host)
		if shard := rt.byName[strings.ToLower(name)]; shard != nil {
			return shard, 0
		}
		name, _, _ = strings.Cut(name, ".")
	case Param:
		var agreed bool
		if name, agreed = param(r.URL.RawQuery, rule.Name); !agreed {
			return nil, Ambiguous
		}
	case Header:
		name = lastItem(r.Header[rule.Name])
		if name != "" && !trusted {
			return nil, Untrusted
		}
	}
	if name == "" {
		return nil, Missing
	}
	return rt.byName[strings.ToLower(name)], Unknown
}

// anyShard prefers one that is up, so that no shard's outage holds the
// preflights of the others.
func (rt *Router) anyShard() *Shard {
	return &rt.opts.Shards[max(slices.IndexFunc(rt.opts.Shards, func(s Shard) bool { return s.Up() }), 0)]
}
