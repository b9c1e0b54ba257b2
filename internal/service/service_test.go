package service_test

import (
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/servicetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestClientsMoveToTheNextServiceOnTheSameAddress(t *testing.T) {
	for name, c := range map[string]struct {
		end         func(*servicetest.Process) error
		least, most time.Duration // that the end takes
		status      int           // of a parked poll, where 0 is a lost connection
	}{
		"stopped": {(*servicetest.Process).Stop, 5 * time.Second, 6 * time.Second, 503},
		"killed":  {func(p *servicetest.Process) error { p.Kill(); return nil }, 0, 100 * time.Millisecond, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				t.Cleanup(func() { time.Sleep(time.Minute) }) // for the last packets and timeouts
				network := new(sim.Network)
				upstream, err := sim.Serve(sim.New(sim.Options{}), sim.ServerOptions{Network: network})
				must(t, err)
				t.Cleanup(upstream.Close)
				first := servicetest.Start(t, network, "UPSTREAM_URL="+upstream.URL)

				var mu sync.Mutex
				statuses := map[int]bool{}
				crowd := sim.NewCrowd(sim.CrowdOptions{URL: first.URL, Network: network, OnError: func(status int, _ time.Duration) {
					mu.Lock()
					defer mu.Unlock()
					statuses[status] = true
				}}, sim.Subscribers("a", "a", "b"))
				t.Cleanup(crowd.Close)
				expectParked(t, first, time.Second)

				start := time.Now()
				must(t, c.end(first))
				took := time.Since(start)
				if took < c.least || took > c.most {
					t.Errorf("the end took %v, want from %v to %v", took, c.least, c.most)
				}
				second := servicetest.Start(t, network, "UPSTREAM_URL="+upstream.URL)
				expectParked(t, second, 2*time.Minute)

				mu.Lock()
				defer mu.Unlock()
				got := slices.Sorted(maps.Keys(statuses))
				if !slices.Equal(got, []int{c.status}) {
					t.Errorf("the clients saw the errors %v, want only %d", got, c.status)
				}
			})
		})
	}
}

// expectParked wants the three clients up to date after wait, and sharing two polls.
func expectParked(t *testing.T, p *servicetest.Process, wait time.Duration) {
	t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	shard := p.Shards[0]
	polls, followers := shard.Gate().Status().Classes[admission.Existing].InUse, shard.Collapser().Stats().Followers
	if polls != 2 || followers != 1 {
		t.Errorf("got %d polls and %d followers, want 2 and 1", polls, followers)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
