package sim

import (
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// SubjectHeader names a user to an [Authorizer], as a CDN does that has checked a
// client's certificate.
const SubjectHeader = "CloudFront-Viewer-Cert-Subject"

// The bodies of an Authorizer's 401s.
const (
	tokenExpired = `{"message":"The token has expired"}`
	userRevoked  = `{"message":"The user is revoked"}`
)

// Authorizer is an application's proxy before an [Electric] or a [Balancer], as an
// [http.Handler]. It looks at a request once, when that arrives.
//
// A request with a bearer [Token] gets 401 if the token has expired or its user is
// revoked. One with a [SubjectHeader] gets the shape [OwnedBy] that user, whatever
// its where clause says, and the answer stays public. Other requests pass, and so
// does the health check.
type Authorizer struct {
	next http.Handler

	mu      sync.Mutex
	revoked map[string]bool
}

// NewAuthorizer returns an authorizer before next.
func NewAuthorizer(next http.Handler) *Authorizer {
	return &Authorizer{next: next, revoked: make(map[string]bool)}
}

// Revoke refuses the user's tokens from now on. Requests under way go on.
func (a *Authorizer) Revoke(user string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.revoked[user] = true
}

// Stop stops the [Service] behind the authorizer, if there is one.
func (a *Authorizer) Stop() {
	if service, ok := serviceOf(a); ok {
		service.Stop()
	}
}

// Start starts the [Service] behind the authorizer, if there is one.
func (a *Authorizer) Start(storage Storage) {
	if service, ok := serviceOf(a); ok {
		service.Start(storage)
	}
}

func (a *Authorizer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if route(r.URL) == "/v1/health" {
		a.next.ServeHTTP(w, r)
		return
	}
	if refusal := a.refusal(r); refusal != "" {
		w.Header().Set("Content-Type", jsonType)
		w.Header().Set("Cache-Control", noStore)
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = io.WriteString(w, refusal)
		return
	}
	if user := r.Header.Get(SubjectHeader); user != "" {
		r = withWhere(r, OwnedBy("", user).Where)
	}
	a.next.ServeHTTP(w, r)
}

// refusal returns the body of the 401 that r is to get, or "" if it may pass.
func (a *Authorizer) refusal(r *http.Request) string {
	token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !ok {
		return ""
	}
	user, expiry := parseToken(token)
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.revoked[user]:
		return userRevoked
	case due(expiry):
		return tokenExpired
	}
	return ""
}

func withWhere(r *http.Request, where string) *http.Request {
	pairs := slices.DeleteFunc(strings.Split(r.URL.RawQuery, "&"), func(pair string) bool {
		key, _, _ := strings.Cut(pair, "=")
		return unescape(key) == "where"
	})
	r = r.Clone(r.Context())
	r.URL.RawQuery = strings.Join(append(pairs, "where="+url.QueryEscape(where)), "&")
	return r
}

// OwnedBy returns the shape that an [Authorizer] serves to the user whom a
// [SubjectHeader] names.
func OwnedBy(table, user string) Shape {
	return Shape{Table: table, Where: "owner = '" + strings.ReplaceAll(user, "'", "''") + "'"}
}

// Token returns the bearer token that the user would be given now. Time is divided
// into slots as long as life, and all tokens of one slot are the same. They are good
// until the next slot ends. With a life of 0 they are good for ever.
func Token(user string, life time.Duration) string {
	var expiry int64
	if life > 0 {
		expiry = time.Now().Truncate(life).Add(2 * life).UnixNano()
	}
	return strconv.FormatInt(expiry, 10) + "." + user
}

// parseToken gives the zero time for a token that never expires. It takes one that
// [Token] did not make for a user's name.
func parseToken(token string) (user string, expiry time.Time) {
	stamp, user, _ := strings.Cut(token, ".")
	switch nanos, err := strconv.ParseInt(stamp, 10, 64); {
	case err != nil:
		return token, time.Time{}
	case nanos == 0:
		return user, time.Time{}
	default:
		return user, time.Unix(0, nanos)
	}
}
