package collapse

import (
	"net/http"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// serveDelete passes a DELETE on, and ends its resource's answers before the client
// hears that it has worked. One that is refused ends nothing, or anybody could empty
// the cache.
func (c *Collapser) serveDelete(next http.Handler, w http.ResponseWriter, r *http.Request) {
	req := c.opts.Protocol.Identify(r)
	if req.Kind != protocol.Delete {
		next.ServeHTTP(w, r)
		return
	}
	key := c.resourceKey(req, r)
	dw := &deleteWriter{ResponseWriter: w, deleted: func() { c.forget(key, req.Handle) }}
	defer dw.answer(http.StatusOK) // also after a panic, when nobody knows
	next.ServeHTTP(dw, r)
}

// forget resets the resource with the given key. If there is none, the request may
// have named it by its handle alone.
func (c *Collapser) forget(key protocol.Key, handle string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if res := c.audiences.resources[key]; res != nil {
		res.reset(&c.cache)
		return
	}
	if handle == "" {
		return
	}
	for _, res := range c.audiences.resources {
		if res.handle == handle {
			res.reset(&c.cache)
		}
	}
}

// A deleteWriter calls deleted once, if the answer is a success.
type deleteWriter struct {
	http.ResponseWriter
	deleted  func()
	answered bool
}

func (w *deleteWriter) WriteHeader(status int) {
	w.answer(status)
	w.ResponseWriter.WriteHeader(status)
}

func (w *deleteWriter) Write(p []byte) (int, error) {
	w.answer(http.StatusOK)
	return w.ResponseWriter.Write(p)
}

func (w *deleteWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *deleteWriter) answer(status int) {
	if w.answered || status < http.StatusOK {
		return
	}
	if w.answered = true; status/100 == 2 {
		w.deleted()
	}
}
