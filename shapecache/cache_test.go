package shapecache

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

func key(n int) Key {
	sum := sha256.Sum256(binary.BigEndian.AppendUint64(nil, uint64(n)))
	return Key(sum[:16])
}

func TestAResourceLastsFiveMinutesFromItsLastConfirmation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New()
		c.Resolve(key(1)).Learn("h")
		time.Sleep(4 * time.Minute)
		c.Resolve(key(1)).Confirm()
		if time.Sleep(lifetime - time.Second); !c.Resolve(key(1)).Has("h") {
			t.Error("forgotten early")
		}
		if time.Sleep(time.Second); c.Resolve(key(1)).Ready() {
			t.Error("still ready after its lifetime")
		}
	})
}

func TestLateReportsChangeNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New()
		old := c.Resolve(key(1)).Learn("old")
		time.Sleep(time.Minute)
		if !old.Forget() || old.Forget() {
			t.Error("Forget is not true exactly once")
		}
		if old.Confirm(); c.Resolve(key(1)).Ready() {
			t.Error("a late confirmation brought a resource back")
		}
		c.Resolve(key(1)).Learn("new")
		old.Confirm()
		if old.Forget() || !c.Resolve(key(1)).Has("new") {
			t.Error("a report on the old handle touched the new one")
		}
	})
}

func TestAnEpochEndsOnceAndIgnoresItsStragglers(t *testing.T) {
	c := New()
	c.Resolve(key(1)).Learn("h")
	straggler := c.Resolve(key(2))
	if !c.EndEpoch(0) || c.EndEpoch(0) || c.Epoch() != 1 {
		t.Fatalf("epoch = %d, want 1", c.Epoch())
	}
	straggler.Learn("h")
	if c.Resolve(key(1)).Ready() || c.Resolve(key(2)).Ready() || c.Len() != 0 {
		t.Errorf("%d resources are known in a new epoch", c.Len())
	}
}

func TestAFullCacheMakesRoomForTheNewest(t *testing.T) {
	c := New()
	c.current.Load().capacity = 5000
	for i := range 50_000 {
		if c.Resolve(key(i)).Learn("h"); !c.Resolve(key(i)).Ready() {
			t.Fatalf("key %d was not kept", i)
		}
	}
	if c.Len() != 5000 {
		t.Errorf("Len = %d, want 5000", c.Len())
	}
}

func TestExpiredKeysMakeWayForNewOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New()
		for i := range 50_000 {
			c.Resolve(key(i)).Learn("h")
			time.Sleep(lifetime / 1000)
		}
		if c.Len() > 2000 {
			t.Errorf("Len = %d with 1000 live keys", c.Len())
		}
	})
}

// BenchmarkResolve resolves 1,000 busy keys, and then all, in caches of two sizes.
func BenchmarkResolve(b *testing.B) {
	for _, size := range []int{1000, capacity} {
		keys := make([]Key, size)
		before := heapInUse()
		c := New()
		for i := range keys {
			keys[i] = key(i)
			c.Resolve(keys[i]).Learn("101-1700000000000000")
		}
		perKey := float64(heapInUse()-before) / float64(size)
		for busy := 1000; busy <= size; busy *= 1000 {
			b.Run(fmt.Sprintf("keys=%d/busy=%d", size, busy), func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					c.Resolve(keys[i%busy])
				}
				b.ReportMetric(perKey, "B/key")
			})
		}
	}
}

func heapInUse() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}
