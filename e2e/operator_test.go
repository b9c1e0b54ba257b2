package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// An operator has a terminal beside a running gate.
type operator struct {
	t    *testing.T
	gate *gatetest.Gate
}

func (o operator) run(input string, args ...string) string {
	cmd := exec.CommandContext(o.t.Context(), gatetest.Binary(o.t), args...)
	cmd.Env, cmd.Stdin = gatetest.Environ("ADMIN_ADDR="+o.gate.AdminURL), strings.NewReader(input)
	out, _ := cmd.CombinedOutput() // an error is in the output
	return strings.Join(strings.Fields(string(out)), " ")
}

// sees waits until what read returns holds all of texts.
func (o operator) sees(read func() string, texts ...string) {
	o.t.Helper()
	gatetest.Eventually(o.t, func() error {
		got := read()
		for _, text := range texts {
			if !strings.Contains(got, text) {
				return fmt.Errorf("no %q in: %s", text, got)
			}
		}
		return nil
	})
}

func (o operator) status() string { return o.run("", "status") }

// request sends what a client's proxy would, and returns the answer's handle.
func (o operator) request(query string, header http.Header) string {
	o.t.Helper()
	req, err := http.NewRequestWithContext(o.t.Context(), http.MethodGet, o.gate.URL+"/v1/shape?"+query, nil)
	must(o.t, err)
	req.Header, req.Close = header, true
	resp, err := http.DefaultClient.Do(req)
	must(o.t, err)
	defer resp.Body.Close()
	_, _ = io.Copy(io.Discard, resp.Body)
	return resp.Header.Get("Electric-Handle")
}

func TestOperatorTracesAComplaint(t *testing.T) {
	t.Parallel()
	s := newStack(t, sim.Options{Secret: "private-right"}, "ACCESS_LOG=true", "TRUSTED_PROXIES=127.0.0.1", "CLIENT_HEADER=X-User")
	o := operator{t, s.gate}
	for i := range 3 {
		o.request("table=todos&offset=-1&secret=private-wrong", http.Header{"X-User": {"ann"}, "X-Request-Id": {fmt.Sprint("req-", i)}})
	}
	o.sees(o.status, "Every request has failed with 401", ": todos.", "credentials", "3 4xx", "todos id:ann req-2")
	o.sees(s.gate.Log, `"finding":"requests_failing"`, `"request_id":"req-2"`, `"client":"id:ann"`)
	if got := s.metric("gatekeeper_responses_total", "status=4xx") + s.metric("gatekeeper_finding", "finding=requests_failing"); got != 3+1 {
		t.Errorf("the answers and the finding add up to %d, want 3 and 1", got)
	}

	url := s.gate.URL + "/v1/shape?table=todos&secret=private-right&offset=0_0&handle="
	told := o.run("", "explain", url+"private-old")
	o.sees(func() string { return told }, "does not know this shape", "Last failure 401", "id:ann")
	handle := o.request("table=todos&offset=-1&secret=private-right", nil)
	told += o.run(url+handle+"\r\n", "explain", "-") + o.run("", "explain", url+"private-old", "--json") +
		o.run("", "explain", "--header", "private-token", url) + o.run("", "explain", url, url)
	o.sees(func() string { return told }, "Shape ready", "Handle current", `"handle": "outdated"`, "header 1 must be", "takes one URL")
	if all := told + o.status() + s.gate.Log(); strings.Contains(all, "private") {
		t.Errorf("a private value is shown or logged:\n%s", all)
	}
}

func TestOperatorSeesAnUntrustedProxyAndCachedAnswers(t *testing.T) {
	t.Parallel()
	s := newStack(t, sim.Options{})
	o := operator{t, s.gate}
	for i := range 6 {
		o.request("table=todos&offset=-1", http.Header{"X-Forwarded-For": {fmt.Sprint("198.51.100.", i)}})
	}
	o.sees(o.status, "All clear", "Everybody behind the proxy at 127.0.0.1 counts as one client.", "6 2xx")
}

func TestOperatorSeesAnUpstreamThatStopsWithNoTraffic(t *testing.T) {
	t.Parallel()
	closed := httptest.NewServer(nil)
	closed.Close()
	idle := operator{t, gatetest.New(t, "UPSTREAM_URL="+closed.URL)}
	idle.sees(idle.status, "The upstream has been down for")

	s := newStack(t, sim.Options{})
	paused := operator{t, s.gate}
	_, err := s.gate.Admin(t.Context(), http.MethodPost, "/api/pause", "")
	must(t, err)
	s.server.Close()
	paused.sees(paused.status, "The upstream has been down for", "Paused")
}

func TestOperatorSeesEveryShard(t *testing.T) {
	t.Parallel()
	healthy, err := sim.Listen(sim.New(sim.Options{}))
	must(t, err)
	t.Cleanup(healthy.Close)
	closed := httptest.NewServer(nil)
	closed.Close()
	o := operator{t, gatetest.New(t, "UPSTREAMS=eu="+healthy.URL+",us="+closed.URL, "ROUTE_BY=param:region")}

	o.sees(o.status, "eu up 0 0 All clear", "us down 0 0 The upstream has been down", "The rest is about us.")
	for args, want := range map[string]string{
		"status --upstream eu":                    "The rest is about eu.",
		"status --upstream asia":                  "this gate has eu, us",
		"explain /v1/shape?table=todos&region=us": "the upstream is down. Key",
		"explain /v1/shape?table=todos":           "the gate would refuse this request",
	} {
		o.sees(func() string { return o.run("", strings.Fields(args)...) }, want)
	}
}
