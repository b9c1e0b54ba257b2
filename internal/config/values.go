package config

import (
	"errors"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// errInvalid is all that a parser reports. Load says what is allowed instead.
var errInvalid = errors.New("invalid value")

// A Secret is a credential. A log shows only whether it is set.
type Secret string

// LogValue implements slog.LogValuer.
func (s Secret) LogValue() slog.Value {
	if s == "" {
		return slog.StringValue("")
	}
	return slog.StringValue("(set)")
}

// A StateURL is sqlite:FILE or a PostgreSQL URL, which may hold a password.
type StateURL string

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *StateURL) UnmarshalText(text []byte) error {
	scheme, rest, _ := strings.Cut(string(text), ":")
	*s = StateURL(strings.ToLower(scheme) + ":" + rest)
	if s.Postgres() || strings.EqualFold(scheme, "sqlite") && strings.Trim(rest, "/") != "" {
		return nil
	}
	return errInvalid
}

// Postgres reports whether s names a PostgreSQL database.
func (s StateURL) Postgres() bool {
	return strings.HasPrefix(string(s), "postgres://") || strings.HasPrefix(string(s), "postgresql://")
}

// LogValue implements slog.LogValuer. It shows no more of a PostgreSQL URL
// than its scheme: a badly escaped password may end up in any other part.
func (s StateURL) LogValue() slog.Value {
	if s.Postgres() {
		return slog.StringValue("postgres://(set)")
	}
	return slog.StringValue(string(s))
}

// An Address is a host and a port to listen on. An empty host is every interface.
type Address string

// UnmarshalText implements encoding.TextUnmarshaler.
func (a *Address) UnmarshalText(text []byte) error {
	host, port, err := net.SplitHostPort(strings.TrimRight(string(text), "/"))
	if err != nil || strings.ContainsAny(host, "/@ ") {
		return errInvalid
	}
	n, err := strconv.ParseUint(port, 10, 16)
	*a = Address(net.JoinHostPort(strings.ToLower(host), strconv.FormatUint(n, 10)))
	return err
}

func (a Address) split() (host, port string) {
	host, port, _ = net.SplitHostPort(string(a)) // UnmarshalText has checked it
	return host, port
}

// A HealthPath is "off", a path, or "" for the protocol's own.
type HealthPath string

// UnmarshalText implements encoding.TextUnmarshaler. It allows no query, which
// could carry a credential into the log.
func (p *HealthPath) UnmarshalText(text []byte) error {
	path := string(text)
	if on, err := parseBool(path); err == nil && !on {
		*p = "off"
		return nil
	}
	if _, err := url.ParseRequestURI(path); err != nil || path[0] != '/' || strings.HasPrefix(path, "//") || strings.ContainsAny(path, "?# ") {
		return errInvalid
	}
	*p = HealthPath(path)
	return nil
}

// A Size is a number of bytes.
type Size int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n > math.MaxInt64/2 {
		return errInvalid
	}
	*s = Size(n)
	return nil
}

func (s Size) String() string { return humanize.IBytes(uint64(s)) }

func parseBool(s string) (bool, error) {
	switch s = strings.ToLower(s); s {
	case "yes", "on":
		return true, nil
	case "no", "off":
		return false, nil
	}
	return strconv.ParseBool(s)
}

func parseDuration(s string) (time.Duration, error) {
	return time.ParseDuration(strings.ToLower(strings.ReplaceAll(s, " ", "")))
}

func parseList(s string) ([]string, error) {
	var items []string
	for item := range strings.SplitSeq(s, ",") {
		if item = unquote(item); item != "" {
			items = append(items, item)
		}
	}
	return items, nil
}

// parseNetworks reads a list in which a plain address is a network of one.
func parseNetworks(s string) ([]netip.Prefix, error) {
	var networks []netip.Prefix
	for item := range strings.FieldsSeq(strings.ReplaceAll(s, ",", " ")) {
		item = unquote(item)
		if addr, err := netip.ParseAddr(item); err == nil {
			item = netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen()).String()
		}
		network, err := netip.ParsePrefix(item)
		if err != nil {
			return nil, err
		}
		networks = append(networks, network.Masked())
	}
	return networks, nil
}

// unquote removes the spaces around s, and the quotes that an env file or a
// Compose list passes on where a shell would have removed them.
func unquote(s string) string {
	s = strings.TrimSpace(s)
	if len(s) < 2 || s[0] != '"' && s[0] != '\'' {
		return s
	}
	if inner, after, closed := strings.Cut(s[1:], s[:1]); closed && after == "" {
		return strings.TrimSpace(inner)
	}
	return s
}
