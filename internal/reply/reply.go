// Package reply writes the errors that are gatekeeper's own, in one form: JSON
// that no cache keeps, and that a page of any origin may read.
package reply

import (
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
)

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
	delete(h, "Content-Length") // it would be that of an answer that was given up
	h["Content-Type"] = []string{"application/json"}
	h["Cache-Control"] = []string{"no-store"}
	if a.RetryAfter > 0 {
		h["Retry-After"] = []string{strconv.Itoa(int((a.RetryAfter + time.Second - 1) / time.Second))}
		h["Access-Control-Expose-Headers"] = append([]string{"Retry-After"}, h["Access-Control-Expose-Headers"]...)
	}
	if len(h["Access-Control-Allow-Origin"]) == 0 {
		allowOrigin(h, r)
	}
	w.WriteHeader(a.Status)
	body, _ := json.Marshal(a) // strings always marshal
	_, _ = w.Write(body)       // a client that has left needs no answer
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
