package config

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/quarantine"
)

// electricPoll is how long Electric keeps a long poll silent.
const electricPoll = 20 * time.Second

// credentialHeader matches the names of headers that carry a credential.
var credentialHeader = regexp.MustCompile(`(?i)authorization|cookie|token|secret|password|api-?key|jwt|assertion`)

// check reports what a setting's type and bounds cannot: formats of names, and
// settings that contradict each other.
func (c Config) check(r *report) {
	c.checkProtocol(r)
	c.checkUpstreams(r)
	c.checkRouting(r)
	c.checkOrder(r)
	c.checkSharing(r)
	c.checkClients(r)
	c.checkListeners(r)
	c.checkState(r)
}

func (c Config) checkProtocol(r *report) {
	if !areHeaderNames(c.KeyHeaders) {
		r.fail("KEY_HEADERS", "must be header names, separated by commas")
	}
	if strings.ContainsAny(strings.Join(c.IgnoreParams, ""), " &=;") {
		r.fail("IGNORE_PARAMS", "must be parameter names, separated by commas")
	}
	if c.IgnoreParams != nil && r.readable("PROTOCOL") && c.Protocol != ProtocolGeneric {
		r.fail("IGNORE_PARAMS", "needs "+Prefix+"PROTOCOL=generic: the other protocols know their own cursors")
	}
	if c.Protocol == ProtocolElectric && r.readable("RESPONSE_TIMEOUT") && c.ResponseTimeout <= electricPoll {
		r.warn("RESPONSE_TIMEOUT", "is not above Electric's long poll of 20s, so quiet polls will end in 504")
	}
}

func areHeaderNames(names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !httpguts.ValidHeaderFieldName(name) })
}

func (c Config) checkOrder(r *report) {
	switch {
	case c.PriorityHeader == "":
	case !httpguts.ValidHeaderFieldName(c.PriorityHeader):
		r.fail("PRIORITY_HEADER", "must be one header name, such as X-Priority")
	case collapse.CheckIgnoreHeader(c.PriorityHeader) != nil:
		r.fail("PRIORITY_HEADER", "must be a header that says nothing but the priority, such as X-Priority")
	case c.TrustedProxies == nil && r.readable("TRUSTED_PROXIES"):
		r.fail("PRIORITY_HEADER", "needs "+Prefix+"TRUSTED_PROXIES, or any client could put itself first")
	}
	for _, name := range []string{"TABLE_PRIORITIES", "TABLE_LIMITS"} {
		if c.given[name] && r.readable(name, "PROTOCOL") && c.Protocol != ProtocolElectric {
			r.fail(name, "needs "+Prefix+"PROTOCOL=electric: the other protocols have no tables")
		}
	}
}

func (c Config) checkSharing(r *report) {
	isKey := func(name string) bool {
		return slices.ContainsFunc(c.KeyHeaders, func(key string) bool { return strings.EqualFold(key, name) })
	}
	isDecisive := func(name string) bool {
		return credentialHeader.MatchString(name) || collapse.CheckIgnoreHeader(name) != nil
	}
	switch {
	case !areHeaderNames(c.IgnoreHeaders):
		r.fail("IGNORE_HEADERS", "must be header names, separated by commas")
	case slices.ContainsFunc(c.IgnoreHeaders, isDecisive):
		r.fail("IGNORE_HEADERS", "must name no credential, identity or other header that changes the answer, or one user would be given another's")
	case slices.ContainsFunc(c.IgnoreHeaders, isKey):
		r.fail("IGNORE_HEADERS", "must name none of "+Prefix+"KEY_HEADERS, which decide the answer")
	}
	if c.CacheSize > 0 && c.CacheSize < 64<<10 {
		r.warn("CACHE_SIZE", "is too small to keep anything: a number without a unit counts bytes")
	}
}

func (c Config) checkClients(r *report) {
	switch {
	case c.ClientHeader == "":
	case !httpguts.ValidHeaderFieldName(c.ClientHeader):
		r.fail("CLIENT_HEADER", "must be one header name, such as X-User-Id")
	case credentialHeader.MatchString(c.ClientHeader):
		r.fail("CLIENT_HEADER", "must name the user, not carry a credential: its values are shown to operators")
	case strings.EqualFold(c.ClientHeader, "X-Forwarded-For"):
		r.fail("CLIENT_HEADER", "must be left unset to tell clients by X-Forwarded-For; "+Prefix+"TRUSTED_PROXIES alone does that")
	case c.TrustedProxies == nil && r.readable("TRUSTED_PROXIES"):
		r.fail("CLIENT_HEADER", "needs "+Prefix+"TRUSTED_PROXIES, or any client could pose as any other")
	}
	if _, err := quarantine.New(quarantine.Options{Exempt: c.QuarantineExempt}); err != nil {
		r.fail("QUARANTINE_EXEMPT", "must be addresses, networks such as 10.0.0.0/8 or client names, separated by commas")
	}
	if slices.ContainsFunc(c.TrustedProxies, func(p netip.Prefix) bool { return p.Bits() == 0 }) {
		r.warn("TRUSTED_PROXIES", "trusts every address, so any client can pose as any other")
	}
}

func (c Config) checkListeners(r *report) {
	switch {
	case c.TLSCertFile != "" && c.TLSKeyFile == "":
		r.fail("TLS_CERT_FILE", "needs "+Prefix+"TLS_KEY_FILE")
	case c.TLSKeyFile != "" && c.TLSCertFile == "":
		r.fail("TLS_KEY_FILE", "needs "+Prefix+"TLS_CERT_FILE")
	}
	if strings.Contains(c.TLSCertFile+c.TLSKeyFile, "-----") {
		r.fail("TLS_CERT_FILE", "and "+Prefix+"TLS_KEY_FILE must be the paths of PEM files, not their contents")
	}
	if strings.ContainsFunc(string(c.AdminToken), func(r rune) bool { return r <= ' ' || r > '~' }) {
		r.fail("ADMIN_TOKEN", "must be printable ASCII without spaces, and without the word Bearer")
	}
	if strings.ContainsAny(strings.Join(c.AdminHosts, ""), "/ *") {
		r.fail("ADMIN_HOSTS", "must be host names such as gate.example.com, separated by commas")
	}
	if !r.readable("ADMIN_ADDR") {
		return
	}
	if host, _ := c.AdminAddr.split(); c.AdminToken == "" && !hostAddr(host).IsLoopback() {
		r.fail("ADMIN_TOKEN", "must be set, because "+Prefix+"ADMIN_ADDR is not on loopback")
	}
	if c.ListenAddr.answers(c.AdminAddr.split()) || c.AdminAddr.answers(c.ListenAddr.split()) {
		r.fail("ADMIN_ADDR", "must have another port than "+Prefix+"LISTEN_ADDR")
	}
}

func (c Config) checkState(r *report) {
	if !r.readable("STATE_URL") {
		return
	}
	if c.Fleet != "" && !c.StateURL.Postgres() {
		r.fail("FLEET", "needs a postgres:// "+Prefix+"STATE_URL that all replicas share; SQLite serves one host only")
	}
	if c.Warm == WarmOff || !r.readable("WARM", "PROTOCOL") {
		return
	}
	if c.StateURL == "" {
		r.fail("WARM", "needs "+Prefix+"STATE_URL, such as sqlite:gatekeeper.db")
	}
	if c.Protocol != ProtocolElectric {
		r.fail("WARM", "needs "+Prefix+"PROTOCOL=electric: only there does a read create a resource")
	}
	if c.Warm == WarmAuto && c.DryRun {
		r.fail("WARM", "must be off or record with "+Prefix+"DRY_RUN, under which nothing would pace the warming")
	}
}
