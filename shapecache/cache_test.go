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
		if time.Sleep(time.Second); c.Resolve(key(1)).State() == Ready {
			t.Error("still ready after its lifetime")
		}
	})
}

func TestLateReportsChangeNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New()
		c.Resolve(key(1)).Learn("old")
		old := c.Resolve(key(1))
		time.Sleep(time.Minute)
		if !old.Forget() || old.Forget() {
			t.Error("Forget is not true exactly once")
		}
		if old.Confirm(); c.Resolve(key(1)).State() == Ready {
			t.Error("a late confirmation brought a resource back")
		}
		c.Resolve(key(1)).Learn("new")
		old.Confirm()
		if old.Forget() || !c.Resolve(key(1)).Has("new") {
			t.Error("a report on the old handle touched the new one")
		}
	})
}

func TestDoubtKeepsHandlesAndIgnoresStragglers(t *testing.T) {
	c := New()
	c.Resolve(key(1)).Learn("h")
	reader, creator := c.Resolve(key(1)), c.Resolve(key(2))
	c.Doubt()
	creator.Learn("h")
	if reader.Forget() || c.Count(Ready) != 0 || c.Count(Doubted) != 1 {
		t.Errorf("%d resources are ready and %d doubted, want 0 and 1", c.Count(Ready), c.Count(Doubted))
	}
	e := c.Resolve(key(1))
	if e.State() != Doubted || !e.Has("h") || !e.Inherited() {
		t.Errorf("entry = %+v, want one that is doubted under its handle", e)
	}
	if e.Learn("h"); c.Count(Ready) != 1 || c.Count(Doubted) != 0 {
		t.Errorf("after a check %d are ready and %d doubted, want 1 and 0", c.Count(Ready), c.Count(Doubted))
	}
}

func TestADeletionOutlastsACreationThatBeganBefore(t *testing.T) {
	c := New()
	before := c.Resolve(key(1))
	c.Delete(key(1))
	if before.Learn("old"); c.Resolve(key(1)).State() != Unknown {
		t.Error("a late creation brought the resource back")
	}
	c.Resolve(key(1)).Learn("new")
	if before.Learn("old"); !c.Resolve(key(1)).Has("new") {
		t.Error("a late creation replaced a newer one")
	}
}

func TestAFullCacheMakesRoomForTheNewest(t *testing.T) {
	c := New()
	c.capacity = 5000
	for i := range 50_000 {
		if c.Resolve(key(i)).Learn("h"); c.Resolve(key(i)).State() != Ready {
			t.Fatalf("key %d was not kept", i)
		}
	}
	if c.Count(Ready) != 5000 {
		t.Errorf("Len = %d, want 5000", c.Count(Ready))
	}
}

func TestExpiredKeysMakeWayForNewOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New()
		for i := range 50_000 {
			c.Resolve(key(i)).Learn("h")
			time.Sleep(lifetime / 1000)
		}
		if c.Count(Ready) > 2000 {
			t.Errorf("Len = %d with 1000 live keys", c.Count(Ready))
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
