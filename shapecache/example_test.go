package shapecache_test

import (
	"fmt"

	"github.com/gatekeeper/gatekeeper/protocol"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

func ExampleCache() {
	cache := shapecache.New()
	key := shapecache.Key(protocol.KeyOf("todos"))

	seen := cache.Resolve(key)
	fmt.Println("at first:", seen.Ready())

	seen.Learn("handle-1")
	fmt.Println("once created:", cache.Resolve(key).Ready())

	cache.EndEpoch(cache.Epoch())
	fmt.Println("after a redeploy:", cache.Resolve(key).Ready())
	// Output:
	// at first: false
	// once created: true
	// after a redeploy: false
}
