package config

import (
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/route"
)

// A setting is a field of Config, seen through its tags.
type setting struct{ reflect.StructField }

func settings() []setting {
	var all []setting
	for field := range reflect.TypeFor[Config]().Fields() {
		if field.IsExported() {
			all = append(all, setting{field})
		}
	}
	return all
}

// name is the variable's name without Prefix.
func (s setting) name() string { return s.Tag.Get("env") }

func (s setting) choices() []string {
	choices, _ := parseList(s.Tag.Get("oneof"))
	return choices
}

func (s setting) in(c Config) reflect.Value { return reflect.ValueOf(c).FieldByIndex(s.Index) }

func (s setting) help() string {
	if s.choices() != nil {
		return s.Tag.Get("help") + " One of " + s.allowed() + "."
	}
	return s.Tag.Get("help")
}

// allowed completes the sentence "It must be".
func (s setting) allowed() string {
	if choices := s.choices(); choices != nil {
		last := len(choices) - 1
		return strings.Join(choices[:last], ", ") + " or " + choices[last]
	}
	least := s.Tag.Get("min")
	switch s.in(Config{}).Interface().(type) {
	case bool:
		return "true or false"
	case int:
		return "a whole number from " + least + " to 2147483647"
	case time.Duration:
		return "a duration with its unit (ms, s, m or h), at least " + least
	case Size:
		return "a size such as 512KiB or 8MB, at least " + least
	case Address:
		return "a host and a port such as 127.0.0.1:8080, or :8080 for every interface"
	case *url.URL:
		return upstreamForm
	case Upstreams:
		return "names with their URLs, such as eu=http://eu:3000,us=http://us:3000"
	case route.Rule:
		return "header:NAME, param:NAME, host or shape"
	case HealthPath:
		return "off, or a path such as /healthz with no host or query"
	case map[string]admission.Priority:
		return "tables with their priorities, such as todos=high,audit=low"
	case map[string]int:
		return "tables with their limits, such as events=4,audit=1"
	case StateURL:
		return "sqlite:FILE or a postgres:// URL"
	case []netip.Prefix:
		return "addresses or networks such as 10.0.0.0/8, separated by commas"
	case []string:
		return "a list, separated by commas"
	}
	return "text"
}

// WriteHelp lists every setting with its default and meaning.
func WriteHelp(w io.Writer) {
	for _, s := range settings() {
		if section := s.Tag.Get("section"); section != "" {
			fmt.Fprintf(w, "\n%s:\n", section)
		}
		fmt.Fprintf(w, "  %s%s=%s\n      %s\n", Prefix, s.name(), s.Tag.Get("envDefault"), s.help())
	}
}

// Attrs returns the settings in force, for the log: those that have a value,
// under their lower-case names, without credentials.
func (c Config) Attrs() []slog.Attr {
	var attrs []slog.Attr
	for _, s := range settings() {
		if s.in(c).IsZero() && s.Tag.Get("envDefault") == "" || s.name() == "UPSTREAM_URL" && c.Upstreams != nil {
			continue
		}
		value := slog.AnyValue(s.in(c).Interface()).Resolve()
		if kind := value.Kind(); kind == slog.KindDuration || kind == slog.KindAny {
			value = slog.StringValue(value.String()) // "20s" in JSON too, not nanoseconds
		}
		attrs = append(attrs, slog.Attr{Key: strings.ToLower(s.name()), Value: value})
	}
	return attrs
}
