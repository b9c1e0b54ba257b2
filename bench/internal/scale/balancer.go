package scale

import (
	"context"
	"net/http"
	"sync/atomic"
)

// clientsPerConnection leaves each connection room for a client's second request.
const clientsPerConnection = 250

// A balancer deals requests out over HTTP/2 connections, as a load balancer in front
// of the gate does.
type balancer struct {
	conns []*http.ClientConn
	next  atomic.Uint64
}

func newBalancer(ctx context.Context, addr string, clients int) (*balancer, error) {
	transport := &http.Transport{Protocols: new(http.Protocols), DisableCompression: true}
	transport.Protocols.SetUnencryptedHTTP2(true)
	b := new(balancer)
	for range clients/clientsPerConnection + 1 {
		conn, err := transport.NewClientConn(ctx, "http", addr)
		if err != nil {
			b.close()
			return nil, err
		}
		b.conns = append(b.conns, conn)
	}
	return b, nil
}

func (b *balancer) RoundTrip(r *http.Request) (*http.Response, error) {
	return b.conns[b.next.Add(1)%uint64(len(b.conns))].RoundTrip(r)
}

func (b *balancer) close() {
	for _, conn := range b.conns {
		_ = conn.Close()
	}
}
