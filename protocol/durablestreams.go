package protocol

import (
	"bytes"
	"net/http"
)

// DurableStreams returns the Durable Streams protocol: [Generic], with offset,
// live and cursor as its cursors, and with live=long-poll as a poll. Only a PUT
// creates a stream.
func DurableStreams() Protocol {
	return durableStreams{generic{cursors: []string{"offset", "live", "cursor"}}}
}

type durableStreams struct{ generic }

func (d durableStreams) Identify(r *http.Request) Request {
	req := d.generic.Identify(r)
	if req.Kind == Use && r.Method != http.MethodPut {
		req.Kind, req.Lasting = Inert, liveMode(r) != ""
	}
	return req
}

func (durableStreams) IsPoll(r *http.Request) bool { return liveMode(r) == "long-poll" }

func liveMode(r *http.Request) (mode string) {
	for p := range paramsWith(r.URL.RawQuery, "live") {
		if p.name == "live" && r.Method == http.MethodGet {
			mode = p.value
		}
	}
	return mode
}

// Learn takes nothing from a 409, which only a stream that exists can give: it
// is closed, or differs from what the client wanted to create.
func (durableStreams) Learn(a Answer) Lesson { return Lesson{Verdict: a.verdict()} }

// Resumable is false between a data event and the control event that has its offset.
func (durableStreams) Resumable(_ *http.Request, _ http.Header, event []byte) bool {
	name, _, _ := bytes.Cut(bytes.TrimPrefix(event, []byte("event:")), []byte("\n"))
	return string(bytes.TrimSpace(name)) != "data"
}
