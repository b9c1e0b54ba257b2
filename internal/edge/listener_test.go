package edge

import (
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
)

func TestConnectionOverTheLimitIsToldToRetry(t *testing.T) {
	onEveryWire(t, func(t *testing.T, over wire) {
		s, client := over.serve(t, hello, func(o *Options) { o.MaxConnections = 1 })
		occupant := dial(t, s, "")
		awaitConnections(t, s, 1)

		resp, err := client.Get(s.URL())
		expect(t, answer(resp, err), `503 {"code":"too_many_connections"`)
		if seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After")); seconds < 1 || seconds > 5 {
			t.Errorf("got Retry-After %q, want 1 to 5", resp.Header.Get("Retry-After"))
		}
		expect(t, resp.Header.Get("Access-Control-Allow-Origin"), "*")
		if s.Refused() != 1 {
			t.Errorf("counted %d refusals, want 1", s.Refused())
		}

		occupant.Close()
		awaitConnections(t, s, 0)
		expect(t, answer(client.Get(s.URL())), "200 hello")
	})
}

func TestSilentConnectionsOverTheLimitHarmNobody(t *testing.T) {
	t.Parallel()
	s := start(t, hello, func(o *Options) { o.MaxConnections = 1 })
	occupant := dial(t, s, "")
	var excess []io.Reader
	for range 2 * maxRefused {
		excess = append(excess, dial(t, s, ""))
		if held := s.listener.excess.Load(); held > maxRefused {
			t.Fatalf("%d connections over the limit are held, want at most %d", held, maxRefused)
		}
	}
	_, _ = io.WriteString(occupant, get)
	expect(t, readAnswer(occupant), "200 hello")
	if _, err := io.ReadAll(io.MultiReader(excess...)); err != nil {
		t.Fatalf("not all were closed: %v", err)
	}
}

func TestShedClosesConnectionsButKeepsAnswering(t *testing.T) {
	t.Parallel()
	s, client := wire{major: 1}.serve(t, hello, func(*Options) {})
	expect(t, answer(client.Get(s.URL())), "200 hello")
	s.Shed()
	expect(t, answer(client.Get(s.URL())), "200 hello")
	awaitConnections(t, s, 0)
	s.Shutdown(t.Context())
	if _, err := http.Get(s.URL()); err == nil {
		t.Error("the server answers after Shutdown")
	}
}

func TestClientsNeverTakeTheLastFiles(t *testing.T) {
	for _, c := range []struct{ files, clients, upstream, limit, needed int }{
		{files: 1 << 20, clients: 200000, upstream: 10364, limit: 200000, needed: 211388},
		{files: 65536, clients: 200000, upstream: 10364, limit: 56320, needed: 211388},
		{files: 65536, clients: 200000, upstream: 100, limit: 64412, needed: 201124},
		{files: 1024, clients: 200000, upstream: 10364, limit: 640, needed: 211388},
		{files: 1024, clients: 100, upstream: 100, limit: 100, needed: 1224},
	} {
		if limit, needed := NewBudget(c.files).Fit(c.clients, c.upstream); limit != c.limit || needed != c.needed {
			t.Errorf("got limit %d and needed %d, want %+v", limit, needed, c)
		}
	}
}

func TestClientsShareTheBudgetAndIdleConnectionsGiveWay(t *testing.T) {
	t.Parallel()
	budget := NewBudget(2)
	var idle atomic.Bool
	idle.Store(budget.Take())
	defer budget.OnShortage(func() bool {
		had := idle.Swap(false)
		if had {
			budget.Return()
		}
		return had
	})()
	s := start(t, hello, func(o *Options) { o.Budget = budget })
	first := dial(t, s, get)
	expect(t, readAnswer(first), "200")
	expect(t, readAnswer(dial(t, s, get)), "200")
	expect(t, readAnswer(dial(t, s, get)), "503")
	first.Close()
	awaitConnections(t, s, 1)
	if !budget.Take() || budget.Take() {
		t.Error("a closed connection did not give back exactly its descriptor")
	}
}
