package config

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// serviceLink matches the NAME=value pairs that Kubernetes injects for a
// Service called gatekeeper or gatekeeper-anything. GATEKEEPER_PORT=8080 is not
// one of them: a person typed that, and expects it to do something.
var serviceLink = regexp.MustCompile(
	`^\w+_(SERVICE_HOST=|SERVICE_PORT(_\w+)?=|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?=|PORT=(tcp|udp|sctp)://)`)

// unknownNames returns a warning for each variable that looks like a setting
// and is none.
func unknownNames(given map[string]string) []string {
	var warnings []string
	for _, variable := range slices.Sorted(maps.Keys(given)) {
		name, ours := strings.CutPrefix(strings.ToUpper(strings.TrimFunc(variable, invisible)), Prefix)
		if !ours || serviceLink.MatchString(variable+"="+given[variable]) {
			continue
		}
		meant := Prefix + nearest(name)
		if meant == variable {
			continue
		}
		if strings.ContainsFunc(variable, invisible) {
			variable = fmt.Sprintf("%+q, with a space or a byte-order mark in its name,", variable)
		}
		warnings = append(warnings, fmt.Sprintf("%s is not a setting and is ignored; did you mean %s?", variable, meant))
	}
	return warnings
}

// invisible reports whether an editor would not show r, like the byte-order mark
// that some put before the first name of an env file.
func invisible(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }

// nearest returns the name of the setting that name most resembles.
func nearest(name string) string {
	if name == "UPSTREAM" {
		return "UPSTREAM_URL" // likelier than the list that is one letter away
	}
	name = strings.Replace(name, "PORT", "ADDR", 1)
	distance := func(s setting) int {
		edits := levenshtein.ComputeDistance(name, s.name())
		if strings.Contains(s.name(), name) {
			return (edits + 3) / 4 // a part left out is likelier than as many slips
		}
		return edits
	}
	return slices.MinFunc(settings(), func(a, b setting) int { return cmp.Compare(distance(a), distance(b)) }).name()
}
