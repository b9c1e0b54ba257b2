// Package reply writes the answers that are gatekeeper's own, which no cache keeps
// and a page of any origin may read. Errors are JSON, all in one form.
package reply

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
)

const expose = "Access-Control-Expose-Headers"

// An Answer is an error for a client. Empty fields are left out of its body.
type Answer struct {
	Status int `json:"-"`
	// RetryAfter is rounded up to whole seconds. With a 429 or a 5xx, zero means a
	// few seconds at random, so that clients do not come back together.
	RetryAfter time.Duration `json:"-"`

	Code string `json:"code,omitempty"`
	// Message is sent with "gatekeeper: " before it.
	Message string `json:"message,omitempty"`
	Class   string `json:"class,omitempty"`
	Reason  string `json:"reason,omitempty"`
}

// Error answers r with a. CORS headers that the host has already set prevail.
func Error(w http.ResponseWriter, r *http.Request, a Answer) {
	if a.RetryAfter == 0 && (a.Status == http.StatusTooManyRequests || a.Status >= http.StatusInternalServerError) {
		a.RetryAfter = admission.Jitter()
	}
	if a.Message != "" {
		a.Message = "gatekeeper: " + a.Message
	}

	h := w.Header()
	h["Content-Type"] = []string{"application/json"}
	if a.RetryAfter > 0 {
		h["Retry-After"] = []string{strconv.Itoa(int((a.RetryAfter + time.Second - 1) / time.Second))}
		h[expose] = append([]string{"Retry-After"}, h[expose]...)
	}
	body, _ := json.Marshal(a) // strings always marshal
	Send(w, r, a.Status, nil, body)
}

// Send answers r with any status, header and body.
func Send(w http.ResponseWriter, r *http.Request, status int, header http.Header, body []byte) {
	h := w.Header()
	for name, values := range header {
		if name == expose {
			values = slices.Concat(values, h[expose])
		}
		h[name] = values
	}
	delete(h, "Content-Length") // it would be that of an answer that was given up
	h["Cache-Control"] = []string{"no-store"}
	if len(h["Access-Control-Allow-Origin"]) == 0 {
		allowOrigin(h, r)
	}
	w.WriteHeader(status)
	_, _ = w.Write(body) // a client that has left needs no answer
}

func allowOrigin(h http.Header, r *http.Request) {
	origin := "*"
	if sent := r.Header["Origin"]; len(sent) > 0 {
		origin = sent[0]
		if len(r.Header["Cookie"]) > 0 {
			h["Access-Control-Allow-Credentials"] = []string{"true"}
		}
	}
	h["Access-Control-Allow-Origin"] = []string{origin}
}
