package e2e

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// A fleetRelay carries one gate's connections to the database. While it is cut
// it holds every byte and closes nothing, as a partition does.
type fleetRelay struct {
	addr string
	sent atomic.Int64 // packets from the gate, at least one for each statement
	open sync.RWMutex // locked while cut
}

func newFleetRelay(t *testing.T, target string) *fleetRelay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	r := &fleetRelay{addr: listener.Addr().String()}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			gate, err := listener.Accept()
			if err != nil {
				return
			}
			database, err := net.Dial("tcp", target)
			if err != nil {
				gate.Close()
				continue
			}
			running.Go(func() { r.carry(database, gate, &r.sent) })
			running.Go(func() { r.carry(gate, database, new(atomic.Int64)) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	return r
}

// cut stops the relay until heal is called, or the test ends.
func (r *fleetRelay) cut(t *testing.T) (heal func()) {
	r.open.Lock()
	heal = sync.OnceFunc(r.open.Unlock)
	t.Cleanup(heal)
	return heal
}

func (r *fleetRelay) carry(to io.WriteCloser, from io.Reader, packets *atomic.Int64) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buffer)
		r.open.RLock()
		packets.Add(1)
		r.open.RUnlock()
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}
