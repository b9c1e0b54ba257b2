package diagnosis

import "net/http"

// A writer counts one response.
type writer struct {
	http.ResponseWriter
	traffic         *Traffic
	r               *http.Request
	begun, returned bool
	gone            bool // a write has failed
}

func (w *writer) WriteHeader(status int) {
	w.ResponseWriter.WriteHeader(status)
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.begin(status)
	}
}

func (w *writer) Write(p []byte) (int, error) {
	w.begin(http.StatusOK)
	n, err := w.ResponseWriter.Write(p)
	w.gone = w.gone || err != nil
	return n, err
}

// Unwrap lets [http.ResponseController] reach the connection.
func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *writer) begin(status int) {
	if !w.begun {
		w.begun = true
		w.traffic.count(w.r, status)
	}
}

func (w *writer) finish() {
	switch {
	case w.begun && w.returned, w.gone, w.r.Context().Err() != nil:
	case !w.returned:
		w.traffic.cut.Add(1)
		if !w.traffic.ownDoing() {
			w.traffic.fail(w.r, Cut)
		}
	case w.r.Header.Get("Upgrade") != "": // answered on the hijacked connection
		w.begin(http.StatusSwitchingProtocols)
	default:
		w.begin(http.StatusOK)
	}
}
