package route

import (
	"fmt"
	"net/http"

	"github.com/gatekeeper/gatekeeper/internal/reply"
)

// A Reason is why a request has no shard.
type Reason uint8

// The reasons.
const (
	Missing   Reason = iota // it names none
	Unknown                 // it names one that does not exist
	Ambiguous               // it names two
	Untrusted               // its routing header did not come from a trusted proxy
)

var reasons = [...]struct {
	name    string
	status  int
	message string // with a place for the part of the request
}{
	Missing:   {"missing", http.StatusBadRequest, "the request must name its shard in %s"},
	Unknown:   {"unknown", http.StatusNotFound, "%s names no known shard"},
	Ambiguous: {"ambiguous", http.StatusBadRequest, "%s is repeated with different values"},
	Untrusted: {"untrusted", http.StatusForbidden, "%s is believed only from a trusted proxy"},
}

// Reasons returns every reason.
func Reasons() []Reason { return []Reason{Missing, Unknown, Ambiguous, Untrusted} }

func (why Reason) String() string { return reasons[why].name }

func (why Reason) answer(rule Rule) reply.Answer {
	part := "the host"
	switch rule.Source {
	case Header:
		part = "the header " + rule.Name
	case Param:
		part = "the parameter " + rule.Name
	}
	return reply.Answer{Status: reasons[why].status, Code: "no_shard", Message: fmt.Sprintf(reasons[why].message, part), Reason: why.String()}
}
