package gatetest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// Admin sends a request to the admin address, with the token if one is set, and
// returns the answer's body. A status other than 2xx is an error. The request's
// body is JSON, or empty.
func (g *Gate) Admin(ctx context.Context, method, path, body string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, g.AdminURL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if g.token != "" {
		req.Header.Set("Authorization", "Bearer "+g.token)
	}
	resp, err := g.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, bytes.TrimSpace(answer))
	}
	return answer, err
}

// Status is the part of /api/status that tests commonly need. It is declared
// apart from the server's type so that a renamed field fails them, and so that
// any package's tests may import this one.
type Status struct {
	Upstream   string `json:"upstream"`
	Paused     bool   `json:"paused"`
	Draining   bool   `json:"draining"`
	Epoch      uint64 `json:"epoch"`
	EpochCause string `json:"epoch_cause"`
	Shapes     int    `json:"shapes"`
}

// Status reads /api/status.
func (g *Gate) Status(ctx context.Context) (Status, error) {
	var status Status
	body, err := g.Admin(ctx, http.MethodGet, "/api/status", "")
	if err == nil {
		err = json.Unmarshal(body, &status)
	}
	return status, err
}

// Metrics holds a scrape's values by series, written as on the wire:
// gatekeeper_waiters{class="initial"}.
type Metrics map[string]float64

// Metrics reads /metrics.
func (g *Gate) Metrics(ctx context.Context) (Metrics, error) {
	body, err := g.Admin(ctx, http.MethodGet, "/metrics", "")
	if err != nil {
		return nil, err
	}
	metrics := make(Metrics)
	for line := range strings.Lines(string(body)) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		end := strings.LastIndexByte(line, ' ')
		value, err := strconv.ParseFloat(strings.TrimSpace(line[end+1:]), 64)
		if err != nil || end < 0 {
			return nil, fmt.Errorf("not a metric: %q", line)
		}
		metrics[line[:end]] = value
	}
	return metrics, nil
}

// Sum adds up the series of a metric that have all the given labels, each
// written as "class=initial". It panics if there is none, so that a misspelt
// name cannot pass for zero.
func (m Metrics) Sum(name string, labels ...string) float64 {
	sum, found := 0.0, false
	for series, value := range m {
		if metric, pairs, _ := strings.Cut(series, "{"); metric == name && hasLabels(pairs, labels) {
			sum, found = sum+value, true
		}
	}
	if !found {
		panic(fmt.Sprintf("gatetest: no series of %s has the labels %q", name, labels))
	}
	return sum
}

func hasLabels(pairs string, labels []string) bool {
	for _, label := range labels {
		name, value, _ := strings.Cut(label, "=")
		if !strings.Contains(","+pairs, fmt.Sprintf(",%s=%q", name, value)) {
			return false
		}
	}
	return true
}

// Idle returns nil if nobody waits and every permit admitted has been released.
// Otherwise it says what is still there.
func (g *Gate) Idle(ctx context.Context) error {
	m, err := g.Metrics(ctx)
	if err != nil {
		return err
	}
	admitted, released := m.Sum("gatekeeper_admitted_total"), m.Sum("gatekeeper_permits_released_total")
	inUse, waiters := m.Sum("gatekeeper_permits_in_use"), m.Sum("gatekeeper_waiters")+m["gatekeeper_collapse_followers"]
	if admitted != released || inUse != 0 || waiters != 0 {
		return fmt.Errorf("the gate is not idle: %.0f permits admitted, %.0f released, %.0f in use; %.0f requests wait",
			admitted, released, inUse, waiters)
	}
	return nil
}
