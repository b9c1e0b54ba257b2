package middleware

import (
	"container/list"
	"context"
	"net/http"
	"sync"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// A Party is a request that goes to the gate, and those that wait further out to
// share its answer. If the request has to wait, they all count in the order.
//
// The zero value is ready to use. Its methods are safe for concurrent use.
type Party struct {
	// Leader, if set, is the request as its client sent it, for when the shared one
	// has been stripped of what names the client.
	Leader *http.Request
	// Probed, if set, is shown the answer to each probe that the request sends.
	Probed func(protocol.Answer)
	// Resent says that the request has already waited for another answer, in vain.
	Resent bool

	tripMu sync.Mutex
	trip   Trip

	mu        sync.Mutex
	followers list.List // of *follower
	ever      int
	support   func(*http.Request) (withdraw func()) // set while the request waits
}

type follower struct {
	request  *http.Request
	withdraw func()
}

type partyKey struct{}

// Lead returns the context for the request that the party shares.
func (p *Party) Lead(ctx context.Context) context.Context {
	return context.WithValue(ctx, partyKey{}, p)
}

// Join adds a follower, until leave is called. The gate may read r until then.
func (p *Party) Join(r *http.Request) (leave func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f := &follower{request: r}
	place := p.followers.PushBack(f)
	p.ever++
	f.switchTo(p.support)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.followers.Remove(place)
		f.switchTo(nil)
	}
}

// partyOf returns nil for a request that has none. The methods below accept that.
func partyOf(ctx context.Context) *Party {
	p, _ := ctx.Value(partyKey{}).(*Party)
	return p
}

func (p *Party) probed(a protocol.Answer) {
	if p != nil && p.Probed != nil {
		p.Probed(a)
	}
}

func (p *Party) joined() int {
	if p == nil {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ever
}

// enlist calls support for each follower, present or to come, until disband.
func (p *Party) enlist(support func(*http.Request) (withdraw func())) (disband func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.support = support
	for e := p.followers.Front(); e != nil; e = e.Next() {
		e.Value.(*follower).switchTo(support)
	}
	return func() { p.enlist(nil) }
}

func (f *follower) switchTo(support func(*http.Request) (withdraw func())) {
	if f.withdraw != nil {
		f.withdraw()
	}
	if f.withdraw = nil; support != nil {
		f.withdraw = support(f.request)
	}
}

// senderOf returns r as its client sent it.
func senderOf(r *http.Request) *http.Request {
	if p := partyOf(r.Context()); p != nil && p.Leader != nil {
		return p.Leader
	}
	return r
}

func (r *request) sender() *http.Request { return senderOf(r.in) }
