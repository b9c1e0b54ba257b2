package middleware

import (
	"net/http"
	"strings"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// maxName bounds the client's text that is shown as a resource's name.
const maxName = 128

// identify says which resource r means, under a name that is fit to be shown.
func (g *Gate) identify(r *http.Request) protocol.Request {
	shape := g.opts.Protocol.Identify(r)
	if len(g.opts.KeyHeaders) > 0 {
		shape.Key = shape.Key.WithHeaders(r, g.opts.KeyHeaders...)
	}
	shape.Name = strings.ToValidUTF8(shape.Name[:min(len(shape.Name), maxName)], "\uFFFD")
	return shape
}
