package route

import (
	"errors"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A Source is the part of a request that chooses its shard.
type Source string

// The sources.
const (
	Header Source = "header" // a header, from a trusted proxy, holds the shard's name
	Param  Source = "param"  // a query parameter holds it
	Host   Source = "host"   // the host, or its first label, is the name
	Shape  Source = "shape"  // a hash of the shape picks any shard
)

// A Rule says how a request's shard is chosen.
type Rule struct {
	Source Source
	Name   string // of the header, in canonical form, or of the parameter
}

// UnmarshalText reads header:NAME, param:NAME, host or shape. Case counts only
// in a parameter's name.
func (r *Rule) UnmarshalText(text []byte) error {
	source, name, named := strings.Cut(string(text), ":")
	rule := Rule{Source(strings.ToLower(strings.TrimSpace(source))), strings.TrimSpace(name)}
	switch {
	case rule.Source == Header && strings.EqualFold(rule.Name, "Host"):
		rule = Rule{Source: Host} // net/http keeps it apart from the other headers
	case rule.Source == Header && httpguts.ValidHeaderFieldName(rule.Name):
		rule.Name = http.CanonicalHeaderKey(rule.Name)
	case rule.Source == Param && httpguts.ValidHeaderFieldName(rule.Name) && !strings.ContainsAny(rule.Name, "&#%+"):
	case (rule.Source == Host || rule.Source == Shape) && !named:
	default:
		return errors.New("a rule must be header:NAME, param:NAME, host or shape")
	}
	*r = rule
	return nil
}

func (r Rule) String() string {
	if r.Name == "" {
		return string(r.Source)
	}
	return string(r.Source) + ":" + r.Name
}
