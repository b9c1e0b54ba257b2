package main

import (
	"bytes"
	"context"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

func TestMain(m *testing.M) { gatetest.Main(m) }

// execute runs the binary to its end.
func execute(t *testing.T, args string, settings ...string) (stdout, stderr string, code int) {
	t.Helper()
	binary := gatetest.Binary(t)
	ctx, cancel := context.WithTimeout(t.Context(), gatetest.Patience)
	defer cancel()
	var out, errs bytes.Buffer
	cmd := exec.CommandContext(ctx, binary, strings.Fields(args)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = gatetest.Environ(settings...), &out, &errs
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

func mentions(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in:\n%s", want, text)
		}
	}
}

func TestHelpAndVersionNeedNoValidSettings(t *testing.T) {
	for args, want := range map[string]string{
		"--help":       "GATEKEEPER_INITIAL_LIMIT=300",
		"-h":           "gatekeeper demo",
		"help":         "GATEKEEPER_ADMIN_TOKEN=\n",
		"serve --help": "OTEL_EXPORTER_OTLP_ENDPOINT",
		"help status":  "-json",
		"--version":    "gatekeeper ",
	} {
		stdout, stderr, code := execute(t, args, "INITIAL_LIMIT=many")
		if code != 0 {
			t.Errorf("gatekeeper %s exited with %d: %s", args, code, stderr)
		}
		mentions(t, stdout+stderr, want)
	}
}

func TestFlagsAreNotMistakenForSettings(t *testing.T) {
	for _, args := range []string{"sevre", "--admin-token=hunter2", "serve --admin-token=hunter2"} {
		_, stderr, code := execute(t, args)
		if code != 1 || strings.Contains(stderr, "hunter2") {
			t.Errorf("gatekeeper %s exited with %d and said %q, want 1 and no value", args, code, stderr)
		}
		mentions(t, stderr, "gatekeeper --help")
	}
}

func TestBadSettingsStopTheStart(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for name, c := range map[string]struct{ settings, want []string }{
		"several at once": {
			[]string{"MAX_WAIT=20", "UPSTREAM_URL=http://u:hunter2@127.0.0.1:1", "WARM=auto", "STATE=sqlite:x"},
			[]string{"GATEKEEPER_MAX_WAIT must be", "GATEKEEPER_UPSTREAM_URL must be", "GATEKEEPER_WARM needs", "did you mean GATEKEEPER_STATE_URL?"},
		},
		"port in use":       {[]string{"LISTEN_ADDR=" + taken.Addr().String()}, []string{"GATEKEEPER_LISTEN_ADDR", "in use"}},
		"admin port in use": {[]string{"ADMIN_ADDR=" + taken.Addr().String()}, []string{"GATEKEEPER_ADMIN_ADDR", "in use"}},
		"no certificate":    {[]string{"TLS_CERT_FILE=gone.pem", "TLS_KEY_FILE=gone.pem"}, []string{"GATEKEEPER_TLS_CERT_FILE", "gone.pem"}},
		"no authority":      {[]string{"UPSTREAM_URL=https://127.0.0.1:1", "UPSTREAM_CA_FILE=main.go"}, []string{"GATEKEEPER_UPSTREAM_CA_FILE"}},
		"bad network":       {[]string{"QUARANTINE_EXEMPT=10.0.0.0/33"}, []string{"GATEKEEPER_QUARANTINE_EXEMPT"}},
		"bad exporter":      {[]string{"OTEL_TRACES_EXPORTER=zipkin"}, []string{"OTEL_TRACES_EXPORTER must be otlp"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, stderr, code := execute(t, "", c.settings...)
			if code != 1 || strings.Contains(stderr, "hunter2") || strings.Contains(stderr, "drain") {
				t.Errorf("exited with %d and said %q, want 1 and the mistakes alone", code, stderr)
			}
			mentions(t, stderr, c.want...)
		})
	}
}
