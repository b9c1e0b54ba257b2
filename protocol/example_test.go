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
	req.Poll = query.Has("wait")
	return req
}

func Example_ownProtocol() {
	var p protocol.Protocol = rooms{protocol.Generic("wait")}

	history := p.Identify(httptest.NewRequest(http.MethodGet, "/history?room=lobby", nil))
	updates := p.Identify(httptest.NewRequest(http.MethodGet, "/updates?room=lobby&wait", nil))
	fmt.Println(history.Name, history.Key == updates.Key, history.Poll, updates.Poll)
	// Output: lobby true false true
}
