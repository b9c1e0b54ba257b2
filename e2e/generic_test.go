package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

func TestQuietReadersHoldUpNobody(t *testing.T) {
	const readers = 100
	for name, c := range map[string]struct {
		protocol, target string // of reader %d
		headersFirst     bool
		head             int // the answer to HEAD; 0 treats it as a GET
	}{
		"a stream API that rejects HEAD": {"durable-streams", "/live/%d?offset=0&live=long-poll", false, http.StatusMethodNotAllowed},
		"one stream that rejects HEAD":   {"durable-streams", "/live?offset=%d&live=long-poll", false, http.StatusMethodNotAllowed},
		"continuous feeds of changes":    {"generic", "/live/_changes?feed=continuous&since=%d", true, 0},
		"long polls for changes":         {"generic", "/live/_changes?feed=longpoll&since=%d", false, 0},
		"long polls for the same change": {"generic", "/live/_changes?feed=longpoll&since=now#%d", false, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var parked atomic.Int32
			changed := make(chan struct{})
			u, _ := newGate(t, serveHandler(t, func(w http.ResponseWriter, r *http.Request) {
				switch {
				case r.Method == http.MethodHead && c.head != 0:
					w.WriteHeader(c.head)
				case r.Method == http.MethodPut:
					close(changed)
					w.WriteHeader(http.StatusCreated)
				case strings.HasPrefix(r.URL.Path, "/live"):
					if r.Method == http.MethodGet {
						parked.Add(1)
						if c.headersFirst {
							w.(http.Flusher).Flush()
						}
					}
					select {
					case <-changed:
						_, _ = io.WriteString(w, "change")
					case <-r.Context().Done():
					}
				}
			}), "", "PROTOCOL="+c.protocol)

			feeds := u.rush(readers, func(i int) answer { return u.request(t.Context(), http.MethodGet, fmt.Sprintf(c.target, i), nil) })
			ctx, cancel := context.WithTimeout(t.Context(), promptly)
			defer cancel()
			must(t, gatetest.Poll(ctx, func() error {
				if n := parked.Load(); n < readers {
					return fmt.Errorf("%d readers have reached the upstream, want %d", n, readers)
				}
				return nil
			}))
			expectStatus(t, "another read", http.StatusOK, u.prompt(http.MethodGet, "/other", ""))
			expectStatus(t, "a write", http.StatusCreated, u.prompt(http.MethodPut, "/document", "{}"))
			for _, a := range feeds() {
				expect(t, "feed", a.body, "change")
			}
		})
	}
}

func TestRendererWithNoCacheWorksOnceForEachRequest(t *testing.T) {
	var renders atomic.Int32
	u, _ := newGate(t, serveHandler(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/report" {
			renders.Add(1)
			time.Sleep(50 * time.Millisecond)
			_, _ = io.WriteString(w, "report")
		}
	}), "", "PROTOCOL=generic")
	for _, a := range u.rush(5, func(int) answer { return u.prompt(http.MethodGet, "/report", "") })() {
		expect(t, "body", a.body, "report")
	}
	expect(t, "renders", renders.Load(), 5)
}

func TestResponseTimeoutCountsFromTheEndOfTheBody(t *testing.T) {
	const timeout = time.Second
	for _, protocol := range []string{"generic", "durable-streams"} {
		for _, method := range []string{http.MethodPut, http.MethodPost} {
			t.Run(protocol+" "+method, func(t *testing.T) {
				t.Parallel()
				u, _ := newGate(t, serveHandler(t, func(w http.ResponseWriter, r *http.Request) {
					body, _ := io.ReadAll(r.Body)
					_, _ = w.Write(body)
				}), "", "PROTOCOL="+protocol, "RESPONSE_TIMEOUT="+timeout.String())
				tokens, model := io.Pipe()
				go func() {
					defer model.Close()
					_, _ = io.WriteString(model, "one ")
					time.Sleep(2 * timeout)
					_, _ = io.WriteString(model, "two")
				}()
				expect(t, "what was stored", u.request(t.Context(), method, "/stream", tokens).body, "one two")
			})
		}
	}
}

func TestOpenWebSocketsKeepNoOtherOut(t *testing.T) {
	_, gate := newGate(t, serveHandler(t, func(w http.ResponseWriter, r *http.Request) {
		if c, err := websocket.Accept(w, r, nil); err == nil {
			conn := websocket.NetConn(context.Background(), c, websocket.MessageText)
			defer conn.Close()
			_, _ = io.Copy(conn, conn)
		}
	}), "", "PROTOCOL=generic", "INITIAL_LIMIT=3")
	ctx, cancel := context.WithTimeout(t.Context(), 2*promptly)
	defer cancel()

	var sockets []*websocket.Conn
	for i := range 10 {
		c, _, err := websocket.Dial(ctx, fmt.Sprint(gate.URL, "/sync?client=", i), nil)
		must(t, err)
		defer c.Close(websocket.StatusNormalClosure, "")
		sockets = append(sockets, c)
	}
	for _, c := range sockets {
		must(t, c.Write(ctx, websocket.MessageText, []byte("ping")))
		_, echo, _ := c.Read(ctx)
		expect(t, "echo", string(echo), "ping")
	}
}

func TestEveryMethodRidesOutAnOutageAndArrivesOnce(t *testing.T) {
	for _, protocol := range []string{"generic", "durable-streams", "electric"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			var (
				mu      sync.Mutex
				arrived = map[string]int{}
			)
			upstream, err := sim.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				mu.Lock()
				arrived[r.Method+r.Header.Get("Case")]++
				mu.Unlock()
				_, _ = w.Write(body)
			}), sim.ServerOptions{})
			must(t, err)
			t.Cleanup(upstream.Close)
			u, gate := newGate(t, upstream.URL, "", "PROTOCOL="+protocol)
			upstream.Disconnect()
			large := strings.Repeat("x", 1<<20)
			cases := []struct {
				method, body string
				chunked      bool
			}{{"GET", "", false}, {"OPTIONS", "", false}, {"DELETE", "", false}, {"POST", "{}", false}, {"POST", "{}", true}, {"PUT", large, false}}
			answers := u.rush(len(cases), func(i int) answer {
				var body io.Reader = strings.NewReader(cases[i].body)
				if cases[i].chunked {
					body = io.MultiReader(body)
				}
				return u.request(t.Context(), cases[i].method, fmt.Sprint("/v1/shape?offset=-1&table=t", i), body, "Case", fmt.Sprint(i))
			})
			_, err = gate.Await(patience(t), "cannot connect to the upstream")
			must(t, err)
			time.Sleep(500 * time.Millisecond)
			must(t, upstream.Reconnect())

			for i, a := range answers() {
				expectStatus(t, cases[i].method, http.StatusOK, a)
				expect(t, cases[i].method+" has its whole body", a.body == cases[i].body, true)
				mu.Lock()
				expect(t, cases[i].method+" arrivals", arrived[fmt.Sprint(cases[i].method, i)], 1)
				mu.Unlock()
			}
		})
	}
}
