package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"
)

// guard keeps out those who can reach the admin address without being its
// operator. Chief among them is a web page in the operator's own browser, which
// has two ways in: a request from its own origin, which the browser labels as
// such, and its own DNS name rebound to this address, which shows in Host.
type guard struct {
	token   string
	hosts   []string
	origins http.CrossOriginProtection
}

// page guards the dashboard's files. They hold no data, so with a token set
// they load under any name, and can ask for the token there.
func (g *guard) page(next http.Handler) http.Handler {
	if g.token == "" {
		return g.data(next)
	}
	return g.sameOrigin(next)
}

// data guards whatever tells of the gate or changes it. The token is as good as
// a safe name, since a rebound page cannot know it.
func (g *guard) data(next http.Handler) http.Handler {
	return g.sameOrigin(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := hostname(r.Host)
		listed := slices.ContainsFunc(g.hosts, func(h string) bool { return hostname(h) == host })
		switch {
		case isLocal(host), listed, g.token != "" && (isPrivate(host) || g.hasToken(r)):
			next.ServeHTTP(w, r)
		case g.token == "":
			writeProblem(w, http.StatusForbidden, "foreign_host", "use an IP address or localhost, or list this host name in GATEKEEPER_ADMIN_HOSTS")
		default:
			writeProblem(w, http.StatusForbidden, "token_required", "send the admin token, or list this host name in GATEKEEPER_ADMIN_HOSTS")
		}
	}))
}

func (g *guard) authorize(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if g.token != "" && !g.hasToken(r) {
			w.Header().Set("WWW-Authenticate", `Bearer realm="gatekeeper"`)
			writeProblem(w, http.StatusUnauthorized, "token_required", "send the admin token as Authorization: Bearer TOKEN")
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (g *guard) sameOrigin(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The standard check lets every GET pass, so it is asked as if of a POST.
		asWrite := &http.Request{Method: http.MethodPost, URL: r.URL, Host: r.Host, Header: r.Header}
		if !followsLink(r) && g.origins.Check(asWrite) != nil {
			writeProblem(w, http.StatusForbidden, "foreign_origin", "pages of another origin may not use the admin address")
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (g *guard) hasToken(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Comparing digests hides the token's length too.
	got, want := sha256.Sum256([]byte(strings.TrimSpace(token))), sha256.Sum256([]byte(g.token))
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// followsLink reports whether a person is opening the address in a tab, as from
// an alert. The page with the link cannot read what comes back.
func followsLink(r *http.Request) bool {
	return r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document"
}

// hostname strips a host of its port, and spells it one way.
func hostname(host string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: host}).Hostname(), "."))
}

// isLocal reports whether host was reached without asking DNS.
func isLocal(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || host == "localhost" || strings.HasSuffix(host, ".localhost")
}

// isPrivate reports whether host is a name that no outsider can register, such
// as gatekeeper, gatekeeper.sync or gatekeeper.sync.svc.cluster.local.
func isPrivate(host string) bool {
	switch suffix, icann := publicsuffix.PublicSuffix(host); suffix {
	case host:
		return !strings.Contains(host, ".")
	case "example", "invalid", "test": // reserved to stand in for public names
		return false
	default:
		return !icann && !strings.Contains(suffix, ".")
	}
}

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

func securityHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentSecurityPolicy)
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}
