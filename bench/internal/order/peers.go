package order

import (
	"context"
	_ "embed"
	"fmt"
	"strings"
	"text/template"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/sim/postgres"
	"github.com/gatekeeper/gatekeeper/internal/testkit/pgtest"
)

const (
	// firstRequests is HAProxy's cap on offset=-1: twice the usual pool.
	firstRequests = 32
	// seed draws the workloads, so that every peer meets the same.
	seed = 1
)

// haproxyConfig is a template twice over: of the table limits, and then of the peer's options.
//
//go:embed haproxy.cfg
var haproxyConfig string

// Play runs the scenario once over sockets, through the named peer. Binary is
// gatekeeper's, and settings are added to its own.
func (s Scenario) Play(ctx context.Context, name, binary string, settings []string) (report.Run, error) {
	database := s.simulatedDatabase()
	if s.Real() {
		server, err := pgtest.Start()
		if err != nil {
			return report.Run{}, err
		}
		defer server.Close()
		pg, err := postgres.Open(ctx, server.URL(), int32(s.pool), s.rows)
		if err != nil {
			return report.Run{}, err
		}
		defer pg.Close()
		database = sim.DatabaseOptions{Query: pg.Query}
	}
	t, err := s.newTrial(newRand(seed), database, nil)
	if err != nil {
		return report.Run{}, err
	}
	defer t.server.Close()

	opts := peer.Options{
		Upstream: strings.TrimPrefix(t.server.URL, "http://"), Cap: firstRequests,
		Binary: binary, Settings: append(s.settings(), settings...),
	}
	if name != peer.Gatekeeper {
		var config strings.Builder
		if err := template.Must(template.New("").Delims("[[", "]]").Parse(haproxyConfig)).Execute(&config, s.limits); err != nil {
			return report.Run{}, err
		}
		opts.Config = config.String()
	}
	proxy, err := peer.Start(ctx, name, opts)
	if err != nil {
		return report.Run{}, err
	}
	defer proxy.Stop()
	return t.run(ctx, "http://"+proxy.Addr)
}

// settings returns those of gatekeeper that the scenario needs.
func (s Scenario) settings() []string {
	if !s.fresh {
		return nil
	}
	var limits []string
	for table, n := range s.limits {
		limits = append(limits, fmt.Sprint(table, "=", n))
	}
	return []string{"TRUSTED_PROXIES=" + loopback, "PRIORITY_HEADER=" + priorityHeader, "TABLE_LIMITS=" + strings.Join(limits, ",")}
}
