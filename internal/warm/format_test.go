package warm

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/internal/testkit/pgtest"
)

// testdata/store/README.md tells what is in the stores.
func TestEveryStoredFormatOpensWhole(t *testing.T) {
	t.Parallel()
	formats, _ := filepath.Glob("../../testdata/store/[0-9]*")
	if len(formats) == 0 {
		t.Fatal("no stores in testdata")
	}
	for _, dir := range formats {
		t.Run(filepath.Base(dir)+"/sqlite", func(t *testing.T) {
			content, err := os.ReadFile(filepath.Join(dir, "sqlite.db"))
			must(t, err)
			url := sqliteURL(t)
			must(t, os.WriteFile(strings.TrimPrefix(url, "sqlite:"), content, 0o600))
			goOnFrom(t, openStore(t, url))
		})
		t.Run(filepath.Base(dir)+"/postgres", func(t *testing.T) {
			database := pgtest.New(t)
			psql := exec.Command(database.Program("psql"), "-X", "-v", "ON_ERROR_STOP=1", "-f", filepath.Join(dir, "postgres.sql"), database.URL())
			if out, err := psql.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			st := openStore(t, database.URL())
			goOnFrom(t, st)

			fleet, err := st.Fleet("production")
			must(t, err)
			if view, err := fleet.Read(t.Context()); err != nil || view.Limits["initial"].Value != 50 {
				t.Errorf("got the fleet %+v, %v, want its initial limit of 50", view, err)
			}
		})
	}
}

func goOnFrom(t *testing.T, st *store.Store) {
	const shapes = "columns=id%2Ctitle&params%5B1%5D=Zo%C3%AB&replica=full&table=todos&where=owner%3D%241 table=dropped table=busy table=slow"
	if got := recorded(t, st); got != shapes {
		t.Errorf("got shapes %q, want %q", got, shapes)
	}
	sum := summary(t, st)
	if got, want := fmt.Sprint(len(sum.Runs), sum.Warmed, sum.Failed, sum.Pending, sum.LastFinished.IsZero()), "2 4 2 2 false"; got != want {
		t.Fatalf("runs, warmed, failed, pending, never finished: got %s, want %s", got, want)
	}

	var asked journal
	opts := options(t, st, serve(t, func(w http.ResponseWriter, r *http.Request) {
		asked.note(r)
		w.Header().Set("Electric-Handle", r.FormValue("table")+"-1")
	}), 2)
	opts.Target, opts.Retention = sum.Runs[0].Target, 200*365*24*time.Hour
	report := mustRun(t, New(opts))
	// Whether busy's retry is due depends on the date.
	if report.Run != 2 || report.Warmed+report.Retrying != 3 || asked.count("slow") != 1 || asked.count("todos") != 0 {
		t.Errorf("got %+v after asking for %v, want run 2 resumed", report, asked.all())
	}

	rec := NewRecorder(opts)
	rec.Released(served("table=todos&where=owner=$1&params[1]=Zoë&columns=id,title&replica=full"))
	_, err := rec.writeFresh(t.Context())
	if got := recorded(t, st); err != nil || got != shapes {
		t.Errorf("after another use: got %q, %v, want no new row", got, err)
	}
}
