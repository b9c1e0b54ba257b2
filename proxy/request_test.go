package proxy

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// mirror starts an upstream whose body is the head of the request, with its header
// lines sorted and without Host.
func mirror(tb testing.TB) string {
	return script(tb, func(p peer, _ int) {
		for head := p.head(); head != ""; head = p.head() {
			lines := slices.DeleteFunc(strings.Split(strings.TrimSuffix(head, "\r\n"), "\r\n"), func(line string) bool {
				return line == "Host: "+p.LocalAddr().String()
			})
			slices.Sort(lines[1:])
			body := strings.Join(lines, "\n")
			p.say(fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(body), body))
		}
	})
}

func TestTargetGoesByteForByte(t *testing.T) {
	onBothPaths(t, func(t *testing.T, via path) {
		upstream := mirror(t)
		for _, base := range []string{"", "/", "/base", "/ba%2Fse/"} {
			front := listen(t, via.to(t, upstream+base))
			for _, target := range []string{"/", "/a%2Fb?z=1&where=a;b&q=x%20y", "//v1//shape/", "/v1/%73hape?", "/a|b%2Fc?%zz", "/./a"} {
				_, body, _ := get(t, front, target).response(t)
				line, _, _ := strings.Cut(body, "\n")
				equal(t, "request line", line, "GET "+strings.TrimSuffix(base, "/")+target+" HTTP/1.1")
			}
		}
	})
}

func TestUnfitTargetsAreRefused(t *testing.T) {
	h := paths["direct"].to(t, mirror(t)+"/base")
	for _, u := range []url.URL{{Path: "/a/../../admin"}, {Path: "/", RawQuery: "a=b HTTP/1.1\r\nX: y"}, {Path: "*"}} {
		w := httptest.NewRecorder()
		h.ServeHTTP(w, &http.Request{Method: http.MethodGet, URL: &u})
		equal(t, "status for "+u.Path, w.Code, http.StatusBadRequest)
	}
}

func TestRequestHeaders(t *testing.T) {
	const own = "X-Forwarded-For: 127.0.0.1\nX-Forwarded-Host: front\nX-Forwarded-Proto: http"
	forwarding := []string{"X-Forwarded-For: 1.1.1.1", "X-Forwarded-For: 2.2.2.2", "X-Forwarded-Host: app", "X-Forwarded-Proto: https", "X-Real-Ip: 1.1.1.1"}
	tests := []struct {
		name    string
		lines   []string
		trusted bool
		want    string
	}{
		{"nothing is made up", nil, false, own},
		{"end-to-end fields pass", []string{"Accept-Encoding: gzip", "A: 1", "A: 2", "Empty:"}, false, "A: 1\nA: 2\nAccept-Encoding: gzip\nEmpty: \n" + own},
		{"hop-by-hop fields go", []string{"Connection:", "Connection: X-Forwarded-For, x-hop", "X-Hop: 1", "Keep-Alive: 5", "Proxy-Authorization: x"}, false, own},
		{"h2c opens no tunnel", []string{"Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AA"}, false, own},
		{"trailers may be asked for", []string{"TE: gzip, trailers"}, false, "Te: trailers\n" + own},
		{"a stranger's word is replaced", forwarding, false, own},
		{"a trusted proxy's word is kept", forwarding, true,
			"X-Forwarded-For: 1.1.1.1, 2.2.2.2, 127.0.0.1\nX-Forwarded-Host: app\nX-Forwarded-Proto: https\nX-Real-Ip: 1.1.1.1"},
	}
	onBothPaths(t, func(t *testing.T, via path) {
		for _, tt := range tests {
			front := listen(t, via.to(t, mirror(t), func(o *Options) {
				if tt.trusted {
					o.TrustedProxies = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
				}
			}))
			_, body, _ := get(t, front, "/", tt.lines...).response(t)
			equal(t, tt.name, body, "GET / HTTP/1.1\n"+tt.want)
		}
	})
}

func TestTraceContextReplacesTheCallers(t *testing.T) {
	onBothPaths(t, func(t *testing.T, via path) {
		ctx := trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}}))
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
		r.Header = http.Header{"Traceparent": {"the caller's"}, "Injected": {"a\r\nB: c"}}
		via.to(t, mirror(t), func(o *Options) { o.Propagator = propagation.TraceContext{} }).ServeHTTP(w, r)
		head, _, _ := strings.Cut(w.Body.String(), "\nX-Forwarded-For")
		equal(t, "head", head, "GET / HTTP/1.1\nTraceparent: 00-01000000000000000000000000000000-0200000000000000-00")
	})
}

func TestBodyAndTrailersReachTheUpstream(t *testing.T) {
	upstream := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, r.Method, " ", string(body), " ", r.Trailer)
	}))
	client := connect(t, listen(t, paths["direct"].to(t, upstream.URL)))
	client.say("GET / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\nTrailer: Sum\r\n\r\n2\r\nhi\r\n0\r\nSum: 9\r\n\r\n")
	_, body, _ := client.response(t)
	equal(t, "body", body, "GET hi map[Sum:[9]]")
}

func TestBadBodyIsTheClientsFault(t *testing.T) {
	upstream := script(t, func(p peer, _ int) { _, _ = io.Copy(io.Discard, p) })
	front := listen(t, http.MaxBytesHandler(paths["direct"].to(t, upstream), 4))
	for chunks, want := range map[string]int{"zz\r\n": http.StatusBadRequest, "5\r\nhello\r\n0\r\n\r\n": http.StatusRequestEntityTooLarge} {
		client := connect(t, front)
		client.say("POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks)
		resp, _, _ := client.response(t)
		equal(t, "status", resp.StatusCode, want)
	}
}

func TestHTTPSUpstream(t *testing.T) {
	upstream := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RemoteAddr) }))
	defer upstream.Close()
	onBothPaths(t, func(t *testing.T, via path) {
		front := listen(t, via.to(t, upstream.URL, func(o *Options) {
			o.TLS = &tls.Config{RootCAs: upstream.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
		}))
		client := get(t, front, "/")
		resp, first, _ := client.response(t)
		client.say("GET / HTTP/1.1\r\nHost: x\r\n\r\n")
		_, second, _ := client.response(t)
		equal(t, "status", resp.StatusCode, http.StatusOK)
		equal(t, "the second request's connection", second, first)

		resp, _, _ = get(t, listen(t, via.to(t, upstream.URL)), "/").response(t)
		equal(t, "status without the CA", resp.StatusCode, http.StatusBadGateway)
	})
}

func TestWebSocket(t *testing.T) {
	upstream := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c, err := websocket.Accept(w, r, nil); err == nil {
			conn := websocket.NetConn(context.Background(), c, websocket.MessageText)
			defer conn.Close()
			_, _ = io.Copy(conn, conn)
		}
	}))
	front, gate := gated(t, paths["direct"], upstream.URL)
	c, _, err := websocket.Dial(t.Context(), front.URL+"/v1/shape?table=t", &websocket.DialOptions{HTTPClient: front.Client()})
	if err != nil {
		t.Fatal(err)
	}
	_ = c.Write(t.Context(), websocket.MessageText, []byte("ping"))
	_, echo, _ := c.Read(t.Context())
	equal(t, "echo", string(echo), "ping")
	equal(t, "permits while open", len(gate.Permits()), 1)
	c.Close(websocket.StatusNormalClosure, "")
	eventually(t, "the permit comes back", func() bool { return len(gate.Permits()) == 0 })
}

func TestBadOptionsNeverShowTheURL(t *testing.T) {
	for _, text := range []string{"ftp://host", "http://", "http://user:hunter2@host", "http://host?secret=hunter2"} {
		u, _ := url.Parse(text)
		if _, err := New(Options{Upstream: u}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: error = %v", text, err)
		}
	}
}
