package main

import (
	"bufio"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// echo answers with the request line, once it has read the body.
func echo(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	fmt.Fprint(w, r.Method, " ", r.RequestURI)
}

// gateBefore starts an upstream, and a gate in front of it.
func gateBefore(t *testing.T, handler http.HandlerFunc, settings ...string) *gatetest.Gate {
	upstream := httptest.NewUnstartedServer(handler)
	upstream.Config.DisableGeneralOptionsHandler = true
	upstream.Start()
	t.Cleanup(upstream.Close)
	return gatetest.New(t, append(settings, "UPSTREAM_URL="+upstream.URL)...)
}

// A call is one request on a connection of its own.
type call struct{ net.Conn }

// send writes a request line and the lines that follow the Host header.
func send(t *testing.T, base, request string, rest ...string) call {
	t.Helper()
	c, err := net.Dial("tcp", strings.TrimPrefix(base, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	_ = c.SetDeadline(time.Now().Add(gatetest.Patience))
	fmt.Fprintf(c, "%s HTTP/1.1\r\nHost: localhost\r\n%s\r\n", request, strings.Join(append(rest, ""), "\r\n"))
	return call{c}
}

// response reads the headers.
func (c call) response(t *testing.T) *http.Response {
	t.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		t.Fatal(err)
	}
	return resp
}

// answer reads the whole response, and returns "STATUS BODY".
func (c call) answer(t *testing.T) string {
	t.Helper()
	return whole(t, c.response(t))
}

func whole(t *testing.T, resp *http.Response) string {
	t.Helper()
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatalf("the body was cut after %q: %v", body, err)
	}
	return fmt.Sprintf("%d %s", resp.StatusCode, body)
}

func TestEveryMethodAndPathReachesTheUpstreamUntouched(t *testing.T) {
	for name, settings := range map[string][]string{
		"plain":      nil,
		"all layers": {"ACCESS_LOG=true", "OTEL_TRACES_EXPORTER=console"},
	} {
		t.Run(name, func(t *testing.T) {
			g := gateBefore(t, echo, settings...)
			for _, request := range []string{
				"GET /", "GET /metrics", "GET /healthz", "GET /debug/pprof/", "GET /v1/shape/", "GET //v1//shape", "GET /a/../b/./c",
				"GET /a%2Fb?z=1&where=a;b&q=x%20y", "GET /%ff/*?", "PUT /x", "PATCH /x", "DELETE /x", "TRACE /x",
				"PROPFIND /x?y", "PURGE /v1/shape", "QUERY /x", "get /x", "OPTIONS /x",
			} {
				if got := send(t, g.URL, request).answer(t); got != "200 "+request {
					t.Errorf("%s got %q", request, got)
				}
			}
			mentions(t, send(t, g.URL, "OPTIONS *").answer(t), "400", "gatekeeper")
		})
	}
}

func TestWebSocketPassesEveryLayerAndEndsWithTheDrain(t *testing.T) {
	g := gateBefore(t, func(w http.ResponseWriter, r *http.Request) {
		if socket, err := websocket.Accept(w, r, nil); err == nil {
			conn := websocket.NetConn(r.Context(), socket, websocket.MessageText)
			defer conn.Close()
			_, _ = io.Copy(conn, conn)
		}
	}, "PROTOCOL=generic", "ACCESS_LOG=true", "OTEL_TRACES_EXPORTER=console", "SHUTDOWN_GRACE=1h")
	socket, _, err := websocket.Dial(t.Context(), g.URL+"/room", nil)
	if err != nil {
		t.Fatal(err)
	}
	conn := websocket.NetConn(t.Context(), socket, websocket.MessageText)
	defer conn.Close()
	fmt.Fprintln(conn, "ping")
	line, _ := bufio.NewReader(conn).ReadString('\n')
	mentions(t, line, "ping")
	awaitMetric(t, g, 1, "gatekeeper_permits_in_use")
	sendSignal(t, g, os.Interrupt)
	expectExit(t, g, 0)
}

func TestOneLineGivesTheSettingsInForce(t *testing.T) {
	g := gateBefore(t, echo, "INITIAL_LIMIT= 7 ", "ADMIN_TOKEN=hunter2", "MAX_CONNECTIONS=50", "EXISTING_LIMIT=50",
		"PORT=tcp://10.0.0.11:8080", "SERVICE_HOST=10.0.0.11", "GOMEMLIMIT=300MiB")
	started := g.Records("gatekeeper started")[0]
	for key, want := range map[string]string{
		"initial_limit": "7", "initial_limit_min": "7", "max_wait": "40s", "admin_token": "(set)", "tracing": "off",
		"listen_addr": strings.TrimPrefix(g.URL, "http://"), "memory_limit": "300 MiB",
	} {
		if got := started.Text(key); got != want {
			t.Errorf("%s is %q, want %q", key, got, want)
		}
	}
	if log := g.Log(); strings.Contains(log, "WARN") || strings.Contains(log, "hunter2") {
		t.Errorf("got a warning or the token in:\n%s", log)
	}
}

func TestHealthIsAskedAtItsPathWithNoClient(t *testing.T) {
	g := gateBefore(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/alive" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}, "HEALTH_PATH=/alive")
	awaitMetric(t, g, 1, "gatekeeper_upstream_state", "state=down")
}

func TestCollectorIsTunedUnlessTheUserHasDoneSo(t *testing.T) {
	awaitMetric(t, gateBefore(t, echo, "GOGC=50"), 50, "go_gc_gogc_percent")
	metrics, err := gateBefore(t, echo, "GOGC=").Metrics(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if got := metrics.Sum("go_gc_gogc_percent"); got <= 100 {
		t.Errorf("an idle gate collects at %v%%, want more than Go's 100%%", got)
	}
}

func TestProfilesAreOffByDefaultAndNeedTheToken(t *testing.T) {
	const profile, token = "GET /debug/pprof/goroutine?debug=1", "Authorization: Bearer hunter2"
	mentions(t, send(t, gateBefore(t, echo).AdminURL, profile).answer(t), "404")
	g := gateBefore(t, echo, "ADMIN_PPROF=true", "ADMIN_TOKEN=hunter2")
	mentions(t, send(t, g.AdminURL, profile).answer(t), "401")
	mentions(t, send(t, g.AdminURL, profile, token).answer(t), "200 goroutine profile")
}

func TestTLSOnBothSides(t *testing.T) {
	upstream := httptest.NewUnstartedServer(http.HandlerFunc(echo))
	upstream.EnableHTTP2 = true // which also gives its client HTTP/2
	upstream.StartTLS()
	t.Cleanup(upstream.Close)

	// The gate borrows the test server's certificate, so one client trusts both.
	key, err := x509.MarshalPKCS8PrivateKey(upstream.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	write := func(kind string, der []byte) string {
		file := filepath.Join(t.TempDir(), "file.pem")
		if err := os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600); err != nil {
			t.Fatal(err)
		}
		return file
	}
	cert := write("CERTIFICATE", upstream.Certificate().Raw)
	g := gatetest.New(t, "UPSTREAM_URL="+upstream.URL, "UPSTREAM_CA_FILE="+cert, "TLS_CERT_FILE="+cert, "TLS_KEY_FILE="+write("PRIVATE KEY", key))

	resp, err := upstream.Client().Get("https://" + g.Records("gatekeeper started")[0].Text("listen_addr") + "/x")
	if err != nil {
		t.Fatal(err)
	}
	mentions(t, resp.Proto+" "+whole(t, resp), "HTTP/2.0 200 GET /x")

	distrusting := gatetest.New(t, "UPSTREAM_URL="+upstream.URL, "MAX_WAIT=0s")
	mentions(t, send(t, distrusting.URL, "GET /x").answer(t), "503")
}

func TestLimitsOfTheEdgeGiveTheirStatus(t *testing.T) {
	g := gateBefore(t, echo, "MAX_HEADER_SIZE=1KiB", "MAX_BODY_SIZE=10B", "BODY_TIMEOUT=200ms")
	const post = "POST /v1/shape?table=t&offset=-1"
	mentions(t, send(t, g.URL, "GET /", "Cookie: "+strings.Repeat("x", 8000)).answer(t), "431")
	mentions(t, send(t, g.URL, post, "Content-Length: 11").answer(t), "413")
	mentions(t, send(t, g.URL, post, "Transfer-Encoding: chunked", "", "b", "eleven more", "0").answer(t), "413")
	mentions(t, send(t, g.URL, post, "Content-Length: 10", "", "half").answer(t), "408")
	awaitMetric(t, g, 0, "gatekeeper_permits_in_use")
}

func TestLowFileLimitWarnsAndRefusesBeforeFilesRunOut(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(echo))
	t.Cleanup(upstream.Close)
	limited := exec.Command(gatetest.Program(t, "sh", "any POSIX shell"), "-c", `ulimit -n 256 && exec "$0"`, gatetest.Binary(t))
	g, err := gatetest.Start(t.Context(), limited, "UPSTREAM_URL="+upstream.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer g.Kill()
	mentions(t, g.Log(), `"file_limit":256`, `"connection_limit":160`)

	for range 160 {
		mentions(t, send(t, g.URL, "GET /").answer(t), "200")
	}
	mentions(t, send(t, g.URL, "GET /").answer(t), "503", "too_many_connections")
	awaitMetric(t, g, 160, "gatekeeper_connections")
	awaitMetric(t, g, 1, "gatekeeper_connections_refused_total")
}

func awaitMetric(t *testing.T, g *gatetest.Gate, want float64, name string, labels ...string) {
	t.Helper()
	gatetest.Eventually(t, func() error {
		metrics, err := g.Metrics(t.Context())
		if err != nil {
			return err
		}
		if got := metrics.Sum(name, labels...); got != want {
			return fmt.Errorf("%s%v is %v, want %v", name, labels, got, want)
		}
		return nil
	})
}
