package warm

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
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
			goOnFrom(t, dir, url)
		})
		t.Run(filepath.Base(dir)+"/postgres", func(t *testing.T) {
			database := pgtest.New(t)
			psql := exec.Command(database.Program("psql"), "-X", "-v", "ON_ERROR_STOP=1", "-f", filepath.Join(dir, "postgres.sql"), database.URL())
			if out, err := psql.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			fleet, err := goOnFrom(t, dir, database.URL()).Fleet("production")
			must(t, err)
			if view, err := fleet.Read(t.Context()); err != nil || view.Limits["initial"].Value != 50 {
				t.Errorf("got the fleet %+v, %v, want its initial limit of 50", view, err)
			}
		})
	}
}

// openTogether opens a store as replicas do that start at once.
func openTogether(t *testing.T, url string) *store.Store {
	var opening sync.WaitGroup
	for range 3 {
		opening.Go(func() {
			st, err := store.Open(t.Context(), url)
			if err == nil {
				err = errors.Join(st.Ready(t.Context()), st.Close())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	opening.Wait()
	return openWhole(t, url)
}

// goOnFrom returns the records of the gate that wrote the store.
func goOnFrom(t *testing.T, dir, url string) *store.Shard {
	whole := openTogether(t, url)
	// A shard that starts first must not take another's records.
	stranger := whole.Shard("us", "http://stranger")
	seed(t, stranger, "own")
	if got := recorded(t, stranger); got != "table=own" {
		t.Errorf("a new shard has the shapes %q", got)
	}
	if filepath.Base(dir) != "1" {
		eu := whole.Shard("eu", "http://127.0.0.1:45131/eu")
		record, _, err := eu.Switch(t.Context())
		if got := recorded(t, eu); err != nil || record.Serving != "http://127.0.0.1:45132" || got != "experimental_compaction=true&source_id=eu-1&table=orders" {
			t.Errorf("eu: got %q and %+v, %v, want its shape and its switch", got, record, err)
		}
	}

	st := whole.Shard("", "http://127.0.0.1:45131")
	const shapes = "columns=id%2Ctitle&params%5B1%5D=Zo%C3%AB&replica=full&table=todos&where=owner%3D%241 table=dropped table=busy table=slow"
	if got := recorded(t, st); got != shapes {
		t.Errorf("got shapes %q, want %q", got, shapes)
	}
	sum := summary(t, st)
	if got, want := fmt.Sprint(len(sum.Runs), sum.Warmed, sum.Failed, sum.Pending, sum.LastFinished.IsZero()), "2 4 2 2 false"; got != want {
		t.Fatalf("runs, warmed, failed, pending, never finished: got %s, want %s", got, want)
	}

	var asked requestLog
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
	if got := recorded(t, whole.Shard("", "http://later")); got != "" {
		t.Errorf("a later gate has the shapes %q", got)
	}
	return st
}
