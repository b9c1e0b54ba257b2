package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/diagnosis"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

const maxQuestionBytes = 128 << 10

// A Question is the body of POST /api/explain: a request that a client might send.
// It may hold credentials. So it travels in a body, and neither the answer, an
// error nor the log repeats any of it but the table.
type Question struct {
	URL     string   `json:"url"`               // whole, or from its path on
	Method  string   `json:"method,omitempty"`  // GET if empty
	Headers []string `json:"headers,omitempty"` // each as "Name: value"
}

// An Explanation is the answer to a [Question]. Only its summary and its shard are
// set for a request that concerns no shape.
type Explanation struct {
	Summary  string `json:"summary"`
	Upstream string `json:"upstream,omitempty"` // the shard's name

	Key       string    `json:"key,omitempty"`
	Table     string    `json:"table,omitempty"`
	Class     string    `json:"class,omitempty"` // of the first permit that it would need
	State     string    `json:"state,omitempty"` // unknown, doubted or ready
	Confirmed time.Time `json:"confirmed,omitzero"`
	Handle    string    `json:"handle,omitempty"` // the request's is: absent, current, outdated or unchecked

	Permits     int                `json:"permits"` // held for this key
	LastFailure *diagnosis.Failure `json:"last_failure,omitempty"`
	Time        time.Time          `json:"time"`
}

// explain sends nothing upstream, and changes nothing.
func (s *Server) explain(w http.ResponseWriter, r *http.Request) {
	var q Question
	if json.NewDecoder(http.MaxBytesReader(w, r.Body, maxQuestionBytes)).Decode(&q) != nil {
		writeBadRequest(w, fmt.Errorf(`the body must be JSON such as {"url":"/v1/shape?table=todos"}, of at most %d bytes`, maxQuestionBytes))
		return
	}
	asked, err := q.request()
	if err != nil {
		writeBadRequest(w, err)
		return
	}
	name := r.URL.Query().Get(shardParam)
	if name == "" && s.opts.Route != nil {
		if name, err = s.opts.Route(asked); err != nil {
			writeProblem(w, http.StatusNotFound, "unknown_upstream", "the gate would refuse this request: "+err.Error())
			return
		}
	}
	if shard := s.pick(w, name); shard != nil {
		writeJSON(w, http.StatusOK, shard.explain(asked))
	}
}

func (q Question) request() (*http.Request, error) {
	text, _, _ := strings.Cut(strings.TrimSpace(q.URL), "#")
	if before, _, _ := strings.Cut(text, "?"); !strings.HasPrefix(text, "/") && !strings.Contains(before, "://") {
		text = "http://" + text
	}
	u, err := url.ParseRequestURI(text)
	if err != nil || u.Host == "" && u.Path == "" {
		return nil, errors.New("the URL must be whole, or begin with its path, such as /v1/shape?table=todos")
	}
	r := &http.Request{
		Method: cmp.Or(strings.ToUpper(strings.TrimSpace(q.Method)), http.MethodGet),
		URL:    &url.URL{Path: cmp.Or(u.Path, "/"), RawPath: u.RawPath, RawQuery: u.RawQuery},
		Host:   u.Host,
		Header: make(http.Header),
	}
	for i, header := range q.Headers {
		name, value, ok := strings.Cut(header, ":")
		switch name, value = strings.TrimSpace(name), strings.TrimSpace(value); {
		case !ok || !httpguts.ValidHeaderFieldName(name):
			return nil, fmt.Errorf(`header %d must be written as "Name: value"`, i+1)
		case strings.EqualFold(name, "Host"):
			r.Host = value
		default:
			r.Header.Add(name, value)
		}
	}
	return r, nil
}

func (s *shard) explain(r *http.Request) Explanation {
	e := Explanation{Upstream: s.Name, Time: time.Now()}
	shape := s.Gate.Identify(r)
	if shape.Kind == protocol.Pass {
		e.Summary = "This request concerns no shape, and passes without a permit."
		return e
	}
	belief := s.Gate.Belief(shape.Key)
	e.Key, e.Table = shape.Key.String(), diagnosis.TableLabel(shape.Table, shape.Name)
	e.State, e.Confirmed, e.Handle = belief.State.String(), belief.Confirmed, handleState(shape, belief)
	e.Class, e.Summary = fate(shape, belief)

	switch gate := s.Gate.Status(); {
	case gate.DryRun:
		e.Summary += " In this dry run it would pass at once."
	case gate.Paused && e.Class != "":
		e.Summary += " It would wait first, because the gate is paused."
	case gate.Upstream == protocol.Down:
		e.Summary += " It would wait first, because the upstream is down."
	}
	if belief.Switching {
		e.Summary += " A switch is under way, so the new instance may serve it instead."
	}
	for _, p := range s.Gate.Permits() {
		if p.Key == shape.Key {
			e.Permits++
		}
	}
	failures := s.Traffic.Failures()
	if i := slices.IndexFunc(failures, func(f diagnosis.Failure) bool { return f.Key == e.Key }); i >= 0 {
		e.LastFailure = &failures[i]
	}
	return e
}

func handleState(shape protocol.Request, belief middleware.Belief) string {
	switch {
	case shape.Handle == "" || shape.Fresh:
		return "absent"
	case belief.State != middleware.Ready:
		return "unchecked"
	case belief.Has(shape.Handle):
		return "current"
	default:
		return "outdated"
	}
}

// fate tells what the gate would do with a request.
func fate(shape protocol.Request, belief middleware.Belief) (class, sentence string) {
	switch {
	case shape.Kind == protocol.Delete:
		return "", "This request would pass without a permit, and make the gate forget the shape."
	case belief.State == middleware.Doubted:
		return admission.Initial.String(), "The gate doubts that the upstream still has this shape, and would check before serving this request."
	case belief.State != middleware.Ready:
		return admission.Initial.String(), "The gate does not know this shape, so this request would wait its turn to have it checked or created."
	case shape.Kind == protocol.Subset:
		return admission.Subset.String(), "The shape is ready, and this request would query the database under a subset permit."
	case handleState(shape, belief) == "outdated":
		return admission.Existing.String(), "The shape is ready under another handle, so this client would be told to fetch it again."
	default:
		return admission.Existing.String(), "The shape is ready, and this request would be served without waiting for any creation."
	}
}
