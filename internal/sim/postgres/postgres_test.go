package postgres_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"go.uber.org/goleak"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/sim/postgres"
	"github.com/gatekeeper/gatekeeper/internal/testkit/pgtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestSnapshotsAreQueries(t *testing.T) {
	pg, err := postgres.Open(t.Context(), pgtest.New(t).URL(), 2, map[string]int{"small": 10, "large": 10_000})
	if err != nil {
		t.Fatal(err)
	}
	defer pg.Close()
	electric := sim.New(sim.Options{Pool: 2, Database: sim.NewDatabase(sim.DatabaseOptions{Query: pg.Query})})
	defer electric.Stop()

	for shape, want := range map[sim.Shape]int{
		{Table: "small"}:                      http.StatusOK,
		sim.Shapes("small", 50)[49]:           http.StatusOK, // has no row
		sim.Subqueries("large", 1)[0]:         http.StatusOK,
		{Table: "absent"}:                     http.StatusServiceUnavailable,
		{Table: "large", Where: "1 / 0 = id"}: http.StatusServiceUnavailable,
	} {
		query := url.Values{"table": {shape.Table}, "where": {shape.Where}, "offset": {"-1"}}
		answer := httptest.NewRecorder()
		electric.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/v1/shape?"+query.Encode(), nil))
		if answer.Code != want {
			t.Errorf("%v: got %d %s, want %d", shape, answer.Code, answer.Body, want)
		}
	}
	if got := electric.Stats(); got.Done != 3 || got.Failed != 2 {
		t.Errorf("got %+v, want 3 done and 2 failed", got)
	}
}
