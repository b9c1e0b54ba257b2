package config

import (
	"fmt"
	"strings"
	"testing"
)

const twoShards = "UPSTREAMS=eu=http://eu:3000,us=https://us"

func TestShardsWorkAsPeopleTypeThem(t *testing.T) {
	for _, list := range []string{
		"eu=http://eu:3000,us=https://us",
		` EU = http://EU:3000/ , us="https://us", `,
		`"eu=http://eu:3000","us=https://us"`,
		"eu=http://eu:3000\r\nus=https://us\r\n",
		"eu=http://eu:3000,\n  us=https://us",
	} {
		cfg, warnings, err := load("UPSTREAMS="+list, "ROUTE_BY=host", "UPSTREAM_CA_FILE=ca.pem")
		if got := Upstreams(cfg.Shards()).String(); got != "eu=http://eu:3000,us=https://us" || err != nil || warnings != nil {
			t.Errorf("%q gave %q, %v and warnings %q", list, got, err, warnings)
		}
		if got, ok := logged(cfg)["upstream_url"]; ok {
			t.Errorf("the log shows the unused upstream_url %s", got)
		}
	}
	for rule, want := range map[string]string{
		"Header: x-shard": "header:X-Shard",
		"PARAM:sourceId":  "param:sourceId",
		"'Host'":          "host",
		"header:host":     "host",
		"shape ":          "shape",
	} {
		cfg, _, err := load(twoShards, "TRUSTED_PROXIES=::1", "ROUTE_BY="+rule)
		if got := cfg.RouteBy.String(); got != want || err != nil {
			t.Errorf("%q gave %q and %v, want %q", rule, got, err, want)
		}
	}
}

func TestRepeatedURLGetsAWarningUnlessAParameterTellsTheShardsApart(t *testing.T) {
	for rule, want := range map[string]int{"host": 1, "param:source_id": 0} {
		if _, warnings, err := load("UPSTREAMS=a=http://e,b=http://E/", "ROUTE_BY="+rule); err != nil || len(warnings) != want {
			t.Errorf("by %s, got %v and the warnings %q, want %d", rule, err, warnings, want)
		}
	}
}

func TestOneUpstreamIsAShardWithNoName(t *testing.T) {
	cfg, _, _ := load("UPSTREAM_URL=http://electric")
	if got := Upstreams(cfg.Shards()).String(); got != "=http://electric" {
		t.Errorf("got the shards %q", got)
	}
}

func TestBadShardsNameTheEntryAndTheCause(t *testing.T) {
	var many strings.Builder
	for i := range maxEntries + 1 {
		fmt.Fprintf(&many, "s%d=http://s%[1]d,", i)
	}
	for pairs, want := range map[string]string{
		"UPSTREAMS=http://eu,http://us|ROUTE_BY=host":            "entry 1 is not of the form NAME=value",
		"UPSTREAMS=eu=http://eu,us=us:3000|ROUTE_BY=host":        "entry 2 needs an http:// or https:// URL",
		"UPSTREAMS=eu=http://eu,EU=http://us|ROUTE_BY=host":      "entry 2 repeats a name",
		"UPSTREAMS=e u=http://eu":                                "entry 1 needs a name",
		"UPSTREAMS=eu=http://eu?secret=x":                        "entry 1 needs an http:// or https:// URL",
		"UPSTREAMS=eu=http://eu;us=http://us|ROUTE_BY=host":      "entry 1 needs an http:// or https:// URL",
		"UPSTREAMS=eu=http://eu/;us=http://us|ROUTE_BY=host":     "entry 1 needs an http:// or https:// URL",
		"UPSTREAMS=" + many.String() + "|ROUTE_BY=host":          "entry 1001 is one too many",
		"UPSTREAMS=a=http://a,b=http://b/v1/shape|ROUTE_BY=host": "UPSTREAMS entry 2 must be Electric's base URL",
		"UPSTREAMS=a=http://localhost:8080":                      "UPSTREAMS entry 1 is gatekeeper's own address",
		"UPSTREAMS=a=http://a|UPSTREAM_URL=http://b":             "set only one of them",
		twoShards:                             "UPSTREAMS needs GATEKEEPER_ROUTE_BY",
		"ROUTE_BY=host":                       "ROUTE_BY needs GATEKEEPER_UPSTREAMS",
		twoShards + "|ROUTE_BY=X-Shard":       "ROUTE_BY must be header:NAME, param:NAME, host or shape",
		twoShards + "|ROUTE_BY=param:":        "ROUTE_BY must be header:NAME",
		twoShards + "|ROUTE_BY=host:eu":       "ROUTE_BY must be header:NAME",
		twoShards + "|ROUTE_BY=header:X-Zone": "ROUTE_BY needs GATEKEEPER_TRUSTED_PROXIES",
		twoShards + "|ROUTE_BY=param:secret":  "ROUTE_BY must not name a credential",
	} {
		_, _, err := load(strings.Split(pairs, "|")...)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%.80s gave %q, want one error with %q", pairs, got, want)
		}
	}
}
