package proxy

import (
	"net/http"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/edge"
)

func TestEveryConnectionIsDrawnFromTheBudgetAndReturned(t *testing.T) {
	onBothPaths(t, func(t *testing.T, via path) {
		budget := edge.NewBudget(1)
		within := func(o *Options) { o.Budget = budget }
		upstream := listen(t, http.NotFoundHandler())
		one, other := via.to(t, upstream.URL, within), via.to(t, upstream.URL, within)
		equal(t, "first answer", fetch(one), "404")
		equal(t, "answer once an idle connection has given way", fetch(other), "404")

		equal(t, "room for a client", budget.Take(), true)
		equal(t, "answer with no descriptor", fetch(one), "502")
		budget.Return()

		equal(t, "answer after a hang-up", fetch(via.to(t, answering(t, ""), within)), "502")
		upstream.Close()
		equal(t, "answer after a failed dial", fetch(one), "502")
		equal(t, "one descriptor is left", budget.Take() && !budget.Take(), true)
	})
}
