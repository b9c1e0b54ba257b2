package soak

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// switchTime is how long a switch may take to end, one way or the other.
const switchTime = 2 * time.Minute

// An upstream is a service whose data can change.
type upstream interface {
	sim.Service
	// Change adds to the named resources, which answers their polls.
	Change(names ...string)
	// Migrate loses every resource, and keeps every connection.
	Migrate()
	// sibling returns another instance with the same data.
	sibling() upstream
}

// An instance is an upstream on a port.
type instance struct {
	*sim.Server
	upstream upstream
}

// A shard is a name, and the instance that the gate sends it to.
type shard struct {
	name   string
	active atomic.Pointer[instance]
}

func (l *lane) startInstance(shard string, u upstream) (*instance, error) {
	server, err := sim.Listen(recorded{u, l.recorder, shard})
	return &instance{server, u}, err
}

func upstreamSetting(shards []*shard) string {
	if shards[0].name == "" {
		return "UPSTREAM_URL=" + shards[0].active.Load().URL
	}
	var entries []string
	for _, s := range shards {
		entries = append(entries, s.name+"="+s.active.Load().URL)
	}
	return "UPSTREAMS=" + strings.Join(entries, ",")
}

// admin calls the admin API about one shard. The path may have a query.
func (l *lane) admin(ctx context.Context, s *shard, method, path, body string) ([]byte, error) {
	if !strings.Contains(path, "?") {
		path += "?"
	}
	return l.gate.Admin(ctx, method, path+"&upstream="+s.name, body)
}

// switchInstance moves the shard to a new instance, and stops the one that the
// gate does not end up on. Now and then it aborts, or one of the two dies midway.
func (l *lane) switchInstance(ctx context.Context, s *shard, random *rand.Rand) error {
	old := s.active.Load()
	next, err := l.startInstance(s.name, old.upstream.sibling())
	if err != nil {
		return err
	}
	unused := next
	defer func() { unused.Close() }()
	if _, err := l.admin(ctx, s, http.MethodPost, "/api/switch", fmt.Sprintf(`{"to":%q}`, next.URL)); err != nil {
		return err
	}

	time.Sleep(around(random, 10*creationTime))
	var died *instance
	switch random.IntN(6) {
	case 0:
		_, _ = l.admin(ctx, s, http.MethodDelete, "/api/switch", "") // it may be too late
	case 1:
		died = old
	case 2:
		died = next
	}
	if died != nil {
		died.Close()
	}

	status, err := l.awaitSwitch(ctx, s)
	if err != nil {
		return err
	}
	if status.Phase == "failed" && died == nil {
		l.counter.problem(fmt.Errorf("a switch between two sound instances failed: %s %s", status.Summary, status.Problem))
	}
	if status.Upstream == next.URL {
		l.counter.count(SwitchesDone)
		s.active.Store(next)
		unused = old
	}
	if s.active.Load() == died { // before the gate could turn to the other
		return died.Start(sim.StorageKept)
	}
	return nil
}

type switchStatus struct{ Phase, Upstream, Summary, Problem string }

func (l *lane) awaitSwitch(ctx context.Context, s *shard) (status switchStatus, err error) {
	limited, cancel := context.WithTimeout(ctx, switchTime)
	defer cancel()
	err = gatetest.Poll(limited, func() error {
		body, err := l.admin(ctx, s, http.MethodGet, "/api/switch", "")
		if err == nil {
			err = json.Unmarshal(body, &status)
		}
		if err == nil && status.Phase != "done" && status.Phase != "aborted" && status.Phase != "failed" {
			err = fmt.Errorf("the switch is still %s: %s", status.Phase, status.Summary)
		}
		return err
	})
	return status, err
}
