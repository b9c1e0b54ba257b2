package route

import (
	"net/http"
	"net/url"
	"strings"
)

// hostname returns a Host without its port, and without the dot that may end a
// fully qualified name.
func hostname(host string) string {
	name, _, _ := strings.Cut(host, ":")
	return strings.TrimSuffix(name, ".")
}

// lastItem returns what the nearest proxy put in a header. One that appends,
// as a line or after a comma, leaves the client's own claim in front.
func lastItem(values []string) string {
	if len(values) == 0 {
		return ""
	}
	line := values[len(values)-1]
	return strings.TrimSpace(line[strings.LastIndexByte(line, ',')+1:])
}

// param returns the value of a query's parameter, and whether all its repeats
// agree. An authorizer in front may have checked any one of them.
func param(rawQuery, name string) (value string, agreed bool) {
	var found bool
	for rawQuery != "" {
		var pair string
		pair, rawQuery, _ = strings.Cut(rawQuery, "&")
		if pair == "" || pair[0] != name[0] && pair[0] != '%' {
			continue
		}
		key, text, _ := strings.Cut(pair, "=")
		if unescape(key) != name {
			continue
		}
		if text = unescape(text); found && text != value {
			return "", false
		}
		value, found = text, true
	}
	return value, true
}

// unescape leaves malformed text as it is, which then equals no name.
func unescape(s string) string {
	if plain, err := url.QueryUnescape(s); err == nil {
		return plain
	}
	return s
}

func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header["Access-Control-Request-Method"] != nil
}
