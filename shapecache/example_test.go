package shapecache_test

import (
	"fmt"

	"github.com/gatekeeper/gatekeeper/protocol"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

func ExampleCache() {
	cache := shapecache.New()
	key := shapecache.Key(protocol.KeyOf("todos"))

	entry := cache.Resolve(key)
	fmt.Println("at first:", entry.State())

	entry.Learn("handle-1")
	fmt.Println("once created:", cache.Resolve(key).State())

	cache.Doubt()
	fmt.Println("after a fault:", cache.Resolve(key).State())
	// Output:
	// at first: unknown
	// once created: ready
	// after a fault: doubted
}
