package protocol

import "net/http"

// DurableStreams returns the Durable Streams protocol: [Generic], with offset,
// live and cursor as its cursors, and with live=long-poll as a poll.
func DurableStreams() Protocol {
	return durableStreams{generic{cursors: []string{"offset", "live", "cursor"}}}
}

type durableStreams struct{ generic }

func (durableStreams) IsPoll(r *http.Request) (poll bool) {
	for p := range paramsWith(r.URL.RawQuery, "live") {
		if p.name == "live" {
			poll = r.Method == http.MethodGet && p.value == "long-poll"
		}
	}
	return poll
}

// Learn takes nothing from a 409, which only a stream that exists can give: it
// is closed, or differs from what the client wanted to create.
func (durableStreams) Learn(a Answer) Lesson { return Lesson{Verdict: a.verdict()} }
