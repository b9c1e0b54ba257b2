package route

import (
	"encoding/binary"
	"net/http"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// slots is enough for 100 shards to differ by about 4% in their share of shapes.
const slots = 1 << 16

// A shapeTable spreads shapes over shards by rendezvous hashing: a key falls in
// a slot, and a slot belongs to the shard whose name scores highest for it. So
// the order of the shards and their URLs decide nothing, and a shard that is
// added or removed takes or gives up only its own part.
//
// A change to this arithmetic would move every user's shapes in an upgrade.
type shapeTable struct {
	protocol protocol.Protocol
	params   paramFilter
	headers  []string
	shards   []Shard
	owners   [slots]uint16 // indexes in shards
}

func newShapeTable(opts Options) *shapeTable {
	t := &shapeTable{protocol: opts.Protocol, params: newParamFilter(), shards: opts.Shards}
	for _, name := range opts.KeyHeaders {
		if name = http.CanonicalHeaderKey(name); name != "Authorization" && name != "Cookie" {
			t.headers = append(t.headers, name)
		}
	}
	best := make([]uint64, slots)
	for i, shard := range opts.Shards {
		key := protocol.KeyOf(shard.Name)
		seed := binary.BigEndian.Uint64(key[:])
		for slot := range uint64(slots) {
			if score := mix(seed + slot); score > best[slot] {
				best[slot], t.owners[slot] = score, uint16(i)
			}
		}
	}
	return t
}

// shardOf returns nil for a request that concerns no shape.
//
// Credentials stay out of the hash, even where they are part of the gate's key.
// A client whose token is renewed would otherwise move among the shards, and
// Electric's gives up when it meets a handle that it has seen expire.
//
// For the same reason, the parameters that Electric ignores stay out once a request
// names its table. The gate's key must hold them, because two shapes may never share
// a key, but any two may share a shard. Without a table, something further in
// chooses the shape, and any parameter may be what it goes by.
func (t *shapeTable) shardOf(r *http.Request) *Shard {
	anonymous := r
	if r.Header["Authorization"] != nil || r.Header["Cookie"] != nil {
		anonymous = &http.Request{Method: r.Method, Host: r.Host, URL: r.URL}
	}
	shape := t.protocol.Identify(anonymous)
	if shape.Kind == protocol.Pass {
		return nil
	}
	if shape.Table != "" && t.params.hasUnknown(r.URL.RawQuery) { // only Electric has tables
		known := *r.URL
		known.RawQuery = t.params.defining(r.URL.RawQuery)
		shape = t.protocol.Identify(&http.Request{Method: r.Method, URL: &known})
	}
	if t.headers != nil {
		shape.Key = shape.Key.WithHeaders(r, t.headers...)
	}
	return &t.shards[t.owners[binary.BigEndian.Uint16(shape.Key[:])]]
}

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
