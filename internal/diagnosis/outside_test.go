package diagnosis

import (
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/route"
	"github.com/gatekeeper/gatekeeper/middleware"
)

func TestClientsThatReachNoShard(t *testing.T) {
	inRig(t, middleware.Options{}, func(r *rig) {
		for _, tt := range []struct {
			turnAway    func()
			codes, text string
		}{
			{func() { r.unrouted[route.Unknown].Add(2) }, "clear", ""},
			{func() { r.unrouted[route.Missing].Add(40) }, "turned_away", "refused 40 requests in the last minute whose shard was missing."},
			{func() { r.unrouted[route.Untrusted].Add(9) }, "turned_away", "TRUSTED_PROXIES"},
			{func() { r.overLimit.Add(1) }, "turned_away", "refused 1 connection over its limit"},
		} {
			tt.turnAway()
			pass(time.Second)
			r.expect(tt.codes, tt.text)
			pass(time.Minute)
			r.expect("clear")
		}
	})
}
