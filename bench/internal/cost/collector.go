package cost

import (
	"compress/gzip"
	"io"
	"net/http"
	"sync/atomic"

	"google.golang.org/protobuf/encoding/protowire"
)

// A collector counts the spans in OTLP exports. That shows up a proxy that looks
// cheap because it drops them. It shares a core with the load, so it does not
// decode them.
type collector struct{ spans atomic.Int64 }

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	unzipped, err := gzip.NewReader(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	export, err := io.ReadAll(unzipped)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	const resourceSpans, scopeSpans, spans = 1, 2, 2
	c.spans.Add(countFields(export, resourceSpans, scopeSpans, spans))
}

// count is 0 for a nil collector.
func (c *collector) count() int64 {
	if c == nil {
		return 0
	}
	return c.spans.Load()
}

// countFields counts the messages nested in a protobuf along a path of field numbers.
func countFields(message []byte, path ...protowire.Number) (n int64) {
	if len(path) == 0 {
		return 1
	}
	for {
		number, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return n
		}
		if number == path[0] {
			inner, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):])
			n += countFields(inner, path[1:]...)
		}
		message = message[size:]
	}
}
