package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/caarlos0/env/v11"
)

// Load reads the settings from environ, which has the form of os.Environ. Of
// two entries with one name the last wins, and an empty value is the default.
//
// The error has one line for each bad setting. Warnings name what is legal but
// probably not meant, and are returned with an error too.
func Load(environ []string) (cfg Config, warnings []string, err error) {
	given := env.ToMap(environ)
	values, minimums := map[string]string{}, map[string]string{}
	for _, s := range settings() {
		values[s.name()] = s.tidy(given[Prefix+s.name()])
		minimums[s.name()] = s.Tag.Get("min")
	}
	cfg, unparsed := parse(values)
	least, _ := parse(minimums)
	cfg.given = map[string]bool{}

	r := report{bad: map[string]bool{}, warnings: unknownNames(given)}
	for _, s := range settings() {
		cfg.given[s.name()] = values[s.name()] != ""
		if err := unparsed[s.Name]; err != nil || !s.offers(values[s.name()]) || s.below(cfg, least) {
			r.fail(s.name(), "must be "+s.allowed()+detail(err))
			r.bad[s.name()] = true
		}
	}
	cfg.check(&r)
	if len(r.errs) > 0 {
		return Config{}, r.warnings, errors.Join(r.errs...)
	}
	cfg.derive()
	return cfg, r.warnings, nil
}

// derive sets the values that depend on other settings.
func (c *Config) derive() {
	c.InitialLimitMin = min(c.InitialLimitMin, c.InitialLimit)
	if c.Protocol == ProtocolElectric {
		return
	}
	// An append to a stream may trickle for as long as its writer thinks. Electric
	// has no appends, and there a slow body only holds a subset permit.
	if !c.given["BODY_TIMEOUT"] {
		c.BodyTimeout = 5 * time.Minute
	}
	if !c.given["MIN_BODY_RATE"] {
		c.MinBodyRate = 0
	}
}

// parse fills a Config from values, and names the fields that it could not.
func parse(values map[string]string) (cfg Config, unparsed map[string]error) {
	parsers := map[reflect.Type]env.ParserFunc{}
	register(parsers, parseBool)
	register(parsers, parseDuration)
	register(parsers, parseList)
	register(parsers, parseNetworks)
	register(parsers, parseURL)
	register(parsers, parseUpstreams)
	register(parsers, parseTablePriorities)
	register(parsers, parseTableLimits)

	// The library's messages name Go fields and quote values, so none is shown.
	err := env.ParseWithOptions(&cfg, env.Options{Environment: values, FuncMap: parsers})
	all, _ := errors.AsType[env.AggregateError](err)
	unparsed = map[string]error{}
	for _, err := range all.Errors {
		failed, ok := errors.AsType[env.ParseError](err)
		if !ok {
			panic(fmt.Sprintf("config: a field of Config is badly declared: %v", err))
		}
		unparsed[failed.Name] = failed.Err
	}
	return cfg, unparsed
}

func register[T any](parsers map[reflect.Type]env.ParserFunc, parse func(string) (T, error)) {
	parsers[reflect.TypeFor[T]()] = func(s string) (any, error) { return parse(s) }
}

// tidy turns a value as people type it into the form that the parsers read.
func (s setting) tidy(value string) string {
	value = unquote(value)
	if s.choices() != nil {
		return strings.ReplaceAll(strings.ToLower(value), "_", "-")
	}
	return value
}

func (s setting) offers(value string) bool {
	return value == "" || s.choices() == nil || slices.Contains(s.choices(), value)
}

func (s setting) below(cfg, least Config) bool {
	return s.Tag.Get("min") != "" && s.in(cfg).Int() < s.in(least).Int()
}

// A report collects what is wrong, so that one start shows all of it.
type report struct {
	errs     []error
	warnings []string
	bad      map[string]bool // settings whose own value is not allowed
}

// readable reports whether the named settings hold what the user meant, so
// that comparing them will not bury one mistake under its consequences.
func (r *report) readable(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return r.bad[name] })
}

func (r *report) fail(name, problem string) {
	r.errs = append(r.errs, errors.New(Prefix+name+" "+problem))
}

func (r *report) warn(name, problem string) {
	r.warnings = append(r.warnings, Prefix+name+" "+problem)
}
