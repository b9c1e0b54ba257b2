package proxy

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// upstreamPath returns the path to ask the upstream for: the base path, and then
// the client's as it was sent. Its errors are fit for the client.
func (p *Proxy) upstreamPath(r *http.Request) (string, error) {
	path := r.URL.EscapedPath()
	// EscapedPath starts afresh if the client left a byte such as '|' unescaped,
	// and would turn a %2F beside it into a slash.
	if raw := r.URL.RawPath; raw != "" && raw != path {
		if decoded, err := url.PathUnescape(raw); err == nil && decoded == r.URL.Path {
			path = raw
		}
	}
	if path == "" {
		path = "/"
	}
	switch {
	case r.Method == http.MethodConnect, path[0] != '/', !fitsRequestLine(path), !fitsRequestLine(r.URL.RawQuery):
		return "", errors.New("the request's target is not a valid path and query")
	case p.basePath != "" && slices.Contains(strings.Split(r.URL.Path, "/"), ".."):
		return "", errors.New("the request's path may not hold a '..' segment")
	}
	return p.basePath + path, nil
}

// fitsRequestLine reports whether s is free of spaces and control bytes. HTTP/2
// and handlers further out can let through what HTTP/1 could not have carried.
func fitsRequestLine(s string) bool {
	for i := range len(s) {
		if s[i] <= ' ' || s[i] == 0x7f {
			return false
		}
	}
	return true
}
