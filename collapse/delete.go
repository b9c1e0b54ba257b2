package collapse

import "net/http"

// serveDelete passes a DELETE on. Before the client hears that it has worked, all kept
// answers come to need a new confirmation, since it may name its resource in any way.
// Only one that is refused is sure to have changed nothing.
func (c *Collapser) serveDelete(next http.Handler, w http.ResponseWriter, r *http.Request) {
	dw := &deleteWriter{ResponseWriter: w, c: c}
	defer dw.answer(http.StatusOK) // also after a panic, when nobody knows
	next.ServeHTTP(dw, r)
}

// A deleteWriter raises the doubt once, unless the answer is a 4xx.
type deleteWriter struct {
	http.ResponseWriter
	c        *Collapser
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
	w.answered = true
	if status/100 != 4 {
		w.c.mu.Lock()
		defer w.c.mu.Unlock()
		w.c.lastDelete = w.c.newDoubtLocked()
	}
}
