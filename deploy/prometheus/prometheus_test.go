// Package prometheus_test holds the alert rules, the Grafana dashboard and
// their documentation to what a real gate exports.
package prometheus_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
	"github.com/gatekeeper/gatekeeper/internal/testkit/pgtest"
)

const hint = "Debian's prometheus package has it"

var (
	metricName = regexp.MustCompile(`gatekeeper_\w+`)
	// A metric with its labels, if it has any.
	selector = regexp.MustCompile(`gatekeeper_\w+(\{[^}]*\})?`)
)

func TestMain(m *testing.M) { gatetest.Main(m) }

func TestAlertRules(t *testing.T) {
	t.Parallel()
	promtool := gatetest.Program(t, "promtool", hint)
	for _, args := range [][]string{{"check", "config", "prometheus.yml"}, {"test", "rules", "alerts_test.yml"}} {
		if out, err := exec.CommandContext(t.Context(), promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, out)
		}
	}
}

func TestEveryAlertIsTestedAndInTheRunbook(t *testing.T) {
	runbook, tests := read(t, "../../docs/runbook.md"), read(t, "alerts_test.yml")
	for _, alert := range regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(read(t, "alerts.yml"), -1) {
		if !strings.Contains(runbook, "\n## "+alert[1]+"\n") {
			t.Errorf("the runbook has no section for %s", alert[1])
		}
		if !strings.Contains(tests, "- alertname: "+alert[1]+"\n") {
			t.Errorf("no test makes %s fire", alert[1])
		}
	}
}

func TestRealScrape(t *testing.T) {
	t.Parallel()
	program := gatetest.Program(t, "prometheus", hint)
	gate := gatetest.New(t, "STATE_URL="+pgtest.New(t).URL(), "WARM=record", "FLEET=test", "ADMIN_TOKEN=not-given-to-prometheus")
	upstream := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(upstream.Close)
	sharded := gatetest.New(t, "UPSTREAMS=eu="+upstream.URL+"/eu,us="+upstream.URL+"/us", "ROUTE_BY=host")
	prom := startPrometheus(t, program, strings.ReplaceAll(gate.AdminURL+`", "`+sharded.AdminURL, "http://", ""))

	evaluate := func(query string) (series int, err error) {
		answer, err := ask[struct{ Result []json.RawMessage }](prom, "query?query="+url.QueryEscape(query))
		return len(answer.Result), err
	}
	matches := func(query string) error {
		if series, err := evaluate(query); series == 0 {
			return cmp.Or(err, fmt.Errorf("%s matches no series", query))
		}
		return nil
	}
	gatetest.Eventually(t, func() error {
		return errors.Join(matches("gatekeeper_warm_store_up == 1"), matches(`gatekeeper_finding{upstream="us"}`))
	})

	t.Run("every query is valid, and selects series that exist", func(t *testing.T) {
		for _, query := range append(ruleQueries(t, prom), grafanaQueries(t)...) {
			if _, err := evaluate(query); err != nil {
				t.Error(err)
			}
			for _, s := range selector.FindAllString(query, -1) {
				if err := matches(s); err != nil {
					t.Error(err)
				}
			}
		}
	})

	t.Run("the docs list exactly the metrics", func(t *testing.T) {
		exported, err := ask[map[string]json.RawMessage](prom, "metadata")
		if err != nil {
			t.Fatal(err)
		}
		docs := read(t, "../../docs/metrics.md")
		for name := range exported {
			if metricName.MatchString(name) && !strings.Contains(docs, "`"+name+"`") {
				t.Errorf("docs/metrics.md lacks %s", name)
			}
		}
		for _, name := range metricName.FindAllString(docs+read(t, "../../docs/operations.md"), -1) {
			if exported[name] == nil {
				t.Errorf("the docs name %s, which is not exported", name)
			}
		}
	})
}

// startPrometheus runs the configuration in this directory, against targets and
// at a quicker pace.
func startPrometheus(t *testing.T, program, targets string) (addr string) {
	t.Helper()
	dir := t.TempDir()
	config := strings.NewReplacer("127.0.0.1:8081", targets, "15s", "2s").Replace(read(t, "prometheus.yml"))
	for name, text := range map[string]string{"prometheus.yml": config, "alerts.yml": read(t, "alerts.yml")} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	addr = free.Addr().String()
	free.Close()

	ctx, kill := context.WithCancel(t.Context())
	cmd := exec.CommandContext(ctx, program, "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+addr, "--log.level=warn")
	cmd.Dir, cmd.Stderr = dir, t.Output()
	t.Cleanup(func() {
		kill()
		_ = cmd.Wait()
	})
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return addr
}

// ask calls the API of the Prometheus at addr.
func ask[T any](addr, path string) (T, error) {
	var answer struct {
		Data  T
		Error string
	}
	client := http.Client{Timeout: gatetest.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Get("http://" + addr + "/api/v1/" + path)
	if err != nil {
		return answer.Data, err
	}
	defer resp.Body.Close()
	if err = json.NewDecoder(resp.Body).Decode(&answer); answer.Error != "" {
		err = fmt.Errorf("%s: %s", path, answer.Error)
	}
	return answer.Data, err
}

func ruleQueries(t *testing.T, prom string) (queries []string) {
	t.Helper()
	type group struct{ Rules []struct{ Query string } }
	rules, err := ask[struct{ Groups []group }](prom, "rules")
	if err != nil || len(rules.Groups) == 0 {
		t.Fatalf("Prometheus has loaded no rules: %v", err)
	}
	for _, group := range rules.Groups {
		for _, rule := range group.Rules {
			queries = append(queries, rule.Query)
		}
	}
	return queries
}

// grafanaQueries returns the dashboard's queries, with its variables filled in.
func grafanaQueries(t *testing.T) (queries []string) {
	t.Helper()
	type query struct{ Expr, Query string }
	var dashboard struct {
		Templating, Annotations struct{ List []query }
		Panels                  []struct{ Targets []query }
	}
	filled := strings.NewReplacer("$job", ".+", "$instance", ".+", "$upstream", ".*", "$__rate_interval", "1m", "$__range", "1h").
		Replace(read(t, "../grafana/gatekeeper.json"))
	if err := json.Unmarshal([]byte(filled), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("the dashboard has no panels: %v", err)
	}
	for _, variable := range dashboard.Templating.List {
		queries = append(queries, selector.FindAllString(variable.Query, -1)...)
	}
	targets := dashboard.Annotations.List
	for _, panel := range dashboard.Panels {
		targets = append(targets, panel.Targets...)
	}
	for _, target := range targets {
		queries = append(queries, target.Expr)
	}
	return queries
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
