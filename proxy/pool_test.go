package proxy

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type fakeConn struct{ closed atomic.Bool }

func (c *fakeConn) Close() error {
	c.closed.Store(true)
	return nil
}

func TestPoolRetiresIdleAndOldConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := pool[*fakeConn]{maxIdleTime: 4 * time.Second}
		idle, busy, dialed := new(fakeConn), new(fakeConn), time.Now()
		p.put(idle, dialed)
		p.put(busy, dialed)
		for !busy.closed.Load() {
			time.Sleep(1500 * time.Millisecond)
			if time.Since(dialed) > p.maxIdleTime && !idle.closed.Load() {
				t.Fatal("an idle connection outlived its time")
			}
			c, _ := p.get(time.Time{})
			equal(t, "connection", c, busy)
			p.put(busy, dialed)
		}
		// It is dialed anew, and so follows a name whose address has changed.
		equal(t, "age at retirement", time.Since(dialed), maxAge)

		kept, late := new(fakeConn), new(fakeConn)
		p.put(kept, time.Now())
		p.close()
		p.put(late, time.Now())
		equal(t, "closed with the pool", kept.closed.Load() && late.closed.Load(), true)
	})
}

func TestPoolClosesOneConnectionThatIsTooOld(t *testing.T) {
	p := pool[*fakeConn]{maxIdleTime: time.Hour}
	defer p.close()
	below, top, dialed := new(fakeConn), new(fakeConn), time.Now()
	p.put(below, dialed)
	p.put(top, dialed)
	_, ok := p.get(dialed.Add(1))
	equal(t, "found, and closed", ok || !top.closed.Load(), false)
	c, _ := p.get(dialed)
	equal(t, "the next connection", c, below)
}
