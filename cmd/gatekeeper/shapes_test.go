package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
	"github.com/gatekeeper/gatekeeper/internal/testkit/pgtest"
)

func shapesFile(t *testing.T, content string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "shapes.jsonl")
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestShapesAreExportedImportedAndForgotten(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		storeOf(t, url, "http://blue", "todos", "lists", "public.lists", "notes", "tags")
		state, copied := "STATE_URL="+url, "STATE_URL=sqlite:"+filepath.Join(t.TempDir(), "copy.db")

		listed := expect(t, 0, "shapes list", state)
		if strings.Count(listed, "\n") != 5 || strings.Contains(listed, "personal") || !strings.HasPrefix(listed, `{"key":"`) {
			t.Errorf("got the list\n%swant five shapes by their keys, and no where clause", listed)
		}
		file := shapesFile(t, "")
		expect(t, 0, "shapes export "+file+" --upstream http://blue", state)
		for range 2 {
			mentions(t, expect(t, 0, "shapes import "+file, copied), "Imported 5 shapes")
		}
		exported := expect(t, 0, "shapes export", state)
		mentions(t, exported, `{"table":"todos","where":"personal","last_used":"`)
		if got := expect(t, 0, "shapes export", copied); got != exported {
			t.Errorf("the copy has\n%swant\n%s", got, exported)
		}

		lines := strings.Split(listed, "\n")
		for _, tt := range [][2]string{
			{"--table Lists", "Forgot 2 shapes."},
			{"--key " + strings.ToUpper(lines[0][8:16]), "Forgot 1 shape."},
			{shapesFile(t, lines[0]+"\n"+lines[3]), "Forgot 1 shape."},
			{shapesFile(t, `{"table":"tags"}`), "Forgot 0 shapes."},
			{file, "Forgot 1 shape."},
		} {
			mentions(t, expect(t, 0, "shapes forget "+tt[0], state), tt[1])
		}
		mentions(t, expect(t, 0, "shapes forget --all", copied), "Forgot 5 shapes.")
	})
}

func TestNewShapesAreWarmedAheadOfTheirClients(t *testing.T) {
	t.Parallel()
	state := "STATE_URL=sqlite:" + filepath.Join(t.TempDir(), "state.db")
	file := shapesFile(t, "\uFEFF"+`{"table":"todos","where":"owner = $1","params":["ann"]}`+"\r\n\r\n"+`{"table":"lists"}`)
	expect(t, 0, "shapes import "+file, state)
	electric, server := simulate(t, sim.Options{})
	gate := gatetest.New(t, state, "UPSTREAM_URL="+server.URL, "WARM=auto")
	if _, err := gate.Await(t.Context(), "warming run finished"); err != nil {
		t.Fatal(err)
	}
	warmed := electric.Stats().Started
	ask(t, gate, "table=todos&where=owner+%3D+$1&params[1]=ann")
	if got := electric.Stats().Started; warmed != 2 || got != 2 {
		t.Errorf("%d shapes were warmed, and the client's made it %d, want 2 and 2", warmed, got)
	}
}

func TestShapesSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	url := "sqlite:" + filepath.Join(t.TempDir(), "state.db")
	storeOf(t, url, "http://blue", "todos")
	state := "STATE_URL=" + url
	before := expect(t, 0, "shapes list", state)
	for args, want := range map[string]string{
		"shapes":                         "needs one of list, export",
		"shapes delete":                  "needs one of list, export",
		"shapes forget":                  "--table NAME, --key KEY or --all",
		"shapes import":                  "needs a file",
		"shapes import absent.jsonl":     "no such file",
		"shapes import -":                "standard input holds no shape",
		"shapes list --upstream ftp://x": "--upstream must be",

		"shapes import " + shapesFile(t, before):                               "line 1: a line with a \"key\" is from shapes list",
		"shapes import " + shapesFile(t, "{\"table\":\"a\"}\n\n{\"tabel\":1}"): `shapes.jsonl: line 3: "tabel" is not a field`,
		"shapes forget " + shapesFile(t, before+"x"):                           "line 2: bad JSON",
	} {
		mentions(t, expect(t, 1, args, state), want)
	}
	mentions(t, expect(t, 1, "shapes import "+shapesFile(t, "{\"table\":\"a\"}\n{\"table\":\"b\"}"), state, "WARM_CAPACITY=1"), "line 2: GATEKEEPER_WARM_CAPACITY")
	if after := expect(t, 0, "shapes list", state); after != before {
		t.Errorf("the mistakes left\n%swant\n%s", after, before)
	}
	old := shapesFile(t, `{"table":"a","last_used":"2020-01-01T00:00:00Z"}`)
	mentions(t, expect(t, 0, "shapes import "+old, state), "A gate will delete 1 of them")
}
