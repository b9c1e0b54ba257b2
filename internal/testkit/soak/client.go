package soak

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
)

// secret is in every request, and must be in no log.
const secret = "soak-secret"

// huge names a resource that does not fit into a connection's buffers, so that a
// client that stops reading it blocks the gate's write.
const (
	huge     = "huge"
	hugeSize = 8 << 20
)

// What the proxy in front of a gate would add to a request.
const (
	shardHeader    = "Soak-Shard"
	tenantHeader   = "Soak-Tenant"
	clientHeader   = "Soak-Client"
	priorityHeader = "Soak-Priority"
)

// How rarely a client misbehaves.
const (
	hangUpOneIn = 10
	stallOneIn  = 300
)

// A script is a client's knowledge of its protocol.
type script interface {
	// open turns to a resource, from its start.
	open(name string)
	// next returns the request to send.
	next(random *rand.Rand) (method, target, body string)
	// learn takes in the upstream's answer to it.
	learn(resp *http.Response)
}

// A client sends one request after another.
type client struct {
	lane      *lane
	id        int
	rand      *rand.Rand
	script    script
	transport http.RoundTripper
	writes    int
}

// newTransport returns one whose connections all close when ctx ends.
// CloseIdleConnections would miss those that are only about to be idle.
func newTransport(ctx context.Context, http2 bool) *http.Transport {
	t := &http.Transport{MaxIdleConnsPerHost: math.MaxInt, DisableCompression: true, Protocols: new(http.Protocols)}
	t.DialContext = func(_ context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err == nil {
			context.AfterFunc(ctx, func() { conn.Close() })
		}
		return conn, err
	}
	t.Protocols.SetHTTP1(!http2)
	t.Protocols.SetUnencryptedHTTP2(http2)
	return t
}

func (c *client) run(ctx context.Context) {
	c.script.open(c.lane.pick(c.rand))
	for pause.For(ctx, around(c.rand, c.lane.opts.Think)) == nil {
		stall := c.rand.IntN(stallOneIn) == 0
		if stall {
			c.script.open(huge)
		}
		event, err := c.exchange(ctx, stall)
		if err != nil {
			c.lane.counter.problem(err)
		} else {
			c.lane.counter.count(event)
		}
		if stall || c.rand.IntN(10) == 0 {
			c.script.open(c.lane.pick(c.rand))
		}
	}
}

// exchange sends one request, and says how it ended. An error is a fault of the
// gate's.
func (c *client) exchange(ctx context.Context, stall bool) (Event, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	method, target, body := c.script.next(c.rand)
	req, err := http.NewRequestWithContext(ctx, method, c.lane.gate.URL+target, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	shard := c.label(req)
	patience := 2 * longPoll // for a stream, which would go on
	if c.rand.IntN(hangUpOneIn) == 0 {
		patience = around(c.rand, creationTime)
	}
	defer time.AfterFunc(patience, cancel).Stop()

	asked := describe(shard, req, []byte(body))
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return c.broken(ctx, Unanswered), nil
	}
	defer resp.Body.Close()
	if resp.Header.Get(recordHeader) == "" {
		return c.refusal(ctx, asked, resp)
	}
	if stall {
		_ = pause.For(ctx, 2*stallTimeout)
	}
	var got digest
	if _, err := io.Copy(&got, resp.Body); err != nil {
		return c.broken(ctx, Cut), nil
	}
	c.script.learn(resp)
	return Verified, c.lane.recorder.verify(asked, resp, got)
}

// label sets the headers that say who asks, and returns the shard that is meant.
//
// Clients of one tenant may share an answer, and no others. Half of the tenants
// send no Authorization, so that their answers may be kept too.
func (c *client) label(r *http.Request) (shard string) {
	if tenant := c.id / 4 % 4; tenant < 2 {
		r.Header.Set("Authorization", fmt.Sprint("Bearer ", secret, tenant))
	} else {
		r.Header.Set(tenantHeader, strconv.Itoa(tenant))
	}
	r.Header.Set(clientHeader, strconv.Itoa(c.id/3))
	r.Header.Set(priorityHeader, []string{"high", "normal", "low"}[c.id%3])
	if r.Method == http.MethodPost {
		c.writes++
		r.Header.Set(writerHeader, strconv.Itoa(c.id))
		r.Header.Set(writeHeader, strconv.Itoa(c.writes))
	}
	if shard = c.lane.shards[c.id%len(c.lane.shards)].name; shard != "" {
		r.Header.Set(shardHeader, shard)
		r.Host = shard + ".localhost"
	}
	return shard
}

// refusal checks an answer that did not come from the upstream.
func (c *client) refusal(ctx context.Context, asked string, resp *http.Response) (Event, error) {
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return c.broken(ctx, Cut), nil
	}
	wait, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	retryable := wait > 0 && (resp.StatusCode == http.StatusServiceUnavailable || resp.StatusCode == http.StatusGatewayTimeout)
	if retryable && json.Valid([]byte(cmp.Or(string(body), "{}"))) && !strings.Contains(string(body), secret) {
		return Refused, nil
	}
	if resp.StatusCode == http.StatusBadGateway && resp.Request.Method == http.MethodDelete {
		return Refused, nil // it passes the gate by, so the proxy alone answers for it
	}
	return "", fmt.Errorf("%s got an answer that is neither the upstream's nor a refusal: %s %v %.200q", asked, resp.Status, resp.Header, body)
}

// broken names an exchange that failed as the client could see.
func (c *client) broken(ctx context.Context, otherwise Event) Event {
	if ctx.Err() != nil {
		return HungUp
	}
	return otherwise
}
