package protocol_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// rooms is an API in which ?room= names the resource, whatever the path, and ?wait
// makes a request a long poll.
type rooms struct{ protocol.Protocol }

func (p rooms) Identify(r *http.Request) protocol.Request {
	req, query := p.Protocol.Identify(r), r.URL.Query()
	req.Name = query.Get("room")
	req.Key = protocol.KeyOf(query["room"]...)
	return req
}

func (rooms) IsPoll(r *http.Request) bool { return r.URL.Query().Has("wait") }

func Example_ownProtocol() {
	var p protocol.Protocol = rooms{protocol.Generic("wait")}

	history := httptest.NewRequest(http.MethodGet, "/history?room=lobby", nil)
	updates := httptest.NewRequest(http.MethodGet, "/updates?room=lobby&wait", nil)
	fmt.Println(p.Identify(history).Name, p.Identify(history).Key == p.Identify(updates).Key, p.IsPoll(history), p.IsPoll(updates))
	// Output: lobby true false true
}
