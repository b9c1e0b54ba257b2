package collapse

import (
	"iter"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// assumedLifetime is that of a public answer which states none (RFC 9111, 4.2.2).
	assumedLifetime = time.Minute
	// unstated stands for a number of seconds that a header does not give.
	unstated = time.Duration(math.MaxInt64)
)

// directives are those of Cache-Control, or of a header with its syntax, that bear on a
// shared cache (RFC 9111, 5.2). Of two that conflict, the stricter counts.
type directives struct {
	public, private, noCache, noStore bool
	maxAge, sharedMaxAge              time.Duration
	minFresh                          time.Duration
}

func parseDirectives(values []string) directives {
	d, quoted := directives{maxAge: unstated, sharedMaxAge: unstated}, false
	for directive := range tokens(values) {
		// Surrogate-Control puts a target after ";", and a grace after "+".
		plain, _, _ := strings.Cut(directive, ";")
		name, value, _ := strings.Cut(plain, "=")
		value, _, _ = strings.Cut(value, "+")
		switch strings.ToLower(strings.TrimSpace(name)) {
		case "public":
			d.public = d.public || !quoted
		case "private":
			d.private = true
		case "no-cache":
			d.noCache = true
		case "no-store", "no-store-remote":
			d.noStore = true
		case "max-age":
			d.maxAge = min(d.maxAge, seconds(value))
		case "s-maxage":
			d.sharedMaxAge = min(d.sharedMaxAge, seconds(value))
		case "min-fresh":
			d.minFresh = max(d.minFresh, seconds(value))
		}
		quoted = quoted || strings.Contains(directive, `"`) // its commas may not be the list's
	}
	return d
}

// lifetime returns how long a response's directives let a shared cache use it.
func (d directives) lifetime() time.Duration {
	switch {
	case d.private, d.noCache, d.noStore:
		return 0
	case d.sharedMaxAge != unstated:
		return d.sharedMaxAge
	default:
		return d.maxAge
	}
}

// directivesOf returns a request's directives.
func directivesOf(header http.Header) directives {
	if values := header["Cache-Control"]; len(values) > 0 {
		return parseDirectives(values)
	}
	return parseDirectives(header["Pragma"])
}

// accept reports whether a request's directives let it have an earlier answer.
func (d directives) accept(a *answer, now time.Time) bool {
	return !d.noCache && now.Sub(a.born) < d.maxAge && a.staleAt.Sub(now) > d.minFresh
}

// lifetimeOf returns up to what age a response may be given to other clients, which is 0
// unless it is public. It obeys the strictest of what the response says to shared caches,
// to CDNs (RFC 9213 and its vendors' forms), to surrogates and to nginx.
func lifetimeOf(header, outer http.Header, now time.Time) time.Duration {
	own := parseDirectives(header["Cache-Control"])
	if !own.public || personal(header, outer) {
		return 0
	}
	lifetime := own.lifetime()
	if expires := header["Expires"]; lifetime == unstated && len(expires) > 0 {
		date, err := http.ParseTime(header.Get("Date"))
		if err != nil {
			date = now
		}
		end, _ := http.ParseTime(expires[0]) // one that is not valid is in the past
		lifetime = max(end.Sub(date), 0)
	}
	for name, values := range header {
		switch {
		case strings.HasSuffix(name, "Cdn-Cache-Control"), name == "Surrogate-Control", name == "Edge-Control":
			lifetime = min(lifetime, parseDirectives(values).lifetime())
		case name == "X-Accel-Expires":
			lifetime = min(lifetime, seconds(header.Get(name)))
		}
	}
	if lifetime == unstated {
		return assumedLifetime
	}
	return lifetime
}

// personal reports whether a response is for one client, whatever it says of caching.
// Cookies that were set before the collapser, in outer, stay with the leader anyway.
func personal(header, outer http.Header) bool {
	for name := range tokens(header["Vary"]) {
		// A proxy further in adds each client's address to X-Forwarded-For.
		if name == "*" || strings.EqualFold(name, "X-Forwarded-For") {
			return true
		}
	}
	return !slices.Equal(header["Set-Cookie"], outer["Set-Cookie"]) || len(header["Trailer"]) > 0
}

// seconds reads a number of seconds. It returns 0 for any other text.
func seconds(text string) time.Duration {
	if text == "" {
		return 0
	}
	text, _, _ = strings.Cut(text, ",")
	n, _ := strconv.ParseUint(strings.Trim(text, `" `), 10, 31) // the largest if it is too large
	return time.Duration(n) * time.Second
}

// tokens yields the members of a header's comma-separated list.
func tokens(values []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, value := range values {
			for token := range strings.SplitSeq(value, ",") {
				if !yield(strings.TrimSpace(token)) {
					return
				}
			}
		}
	}
}
