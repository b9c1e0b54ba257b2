package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// suitePoll is short, as the suite expects a long poll to time out.
const suitePoll = 500 * time.Millisecond

// A verdict is one test in vitest's report.
type verdict struct {
	FullName, Status string
	FailureMessages  []string
}

// The reference server fails a few of the suite's tests by itself, so the gate is
// held to its results rather than to a clean sheet.
func TestDurableStreamsConformanceIsTheSameThroughTheGate(t *testing.T) {
	straight := conformance(t, serveStreams(t, suitePoll))
	_, gate := newGate(t, serveStreams(t, suitePoll), "", "PROTOCOL=durable-streams")
	gated := conformance(t, gate.URL)

	if len(gated) != len(straight) {
		t.Fatalf("%d tests ran through the gate, and %d straight", len(gated), len(straight))
	}
	// On a busy machine the reference server may fail a test that it can pass. It
	// gets a second run, which the gate never does.
	if !slices.EqualFunc(straight, gated, func(a, b verdict) bool { return a.Status == b.Status || b.Status != "passed" }) {
		for i, again := range conformance(t, serveStreams(t, suitePoll)) {
			if again.Status == "passed" {
				straight[i] = again
			}
		}
	}
	counts := make(map[string]int)
	for i, want := range straight {
		counts[want.Status]++
		if got := gated[i]; got.FullName != want.FullName || got.Status != want.Status {
			t.Errorf("%s: %s through the gate, but %s straight\n%s", want.FullName, got.Status, want.Status,
				strings.Join(append(got.FailureMessages, want.FailureMessages...), "\n"))
		}
	}
	t.Logf("straight: %v", counts)
	expectWithin(t, "tests that pass straight", counts["passed"], 320, len(straight))
	if metric(t, gate, "gatekeeper_admitted_total") < counts["passed"] {
		t.Error("the suite's requests did not pass the gate")
	}
}

// serveStreams starts the reference server, and returns its URL.
func serveStreams(t *testing.T, longPoll time.Duration) string {
	t.Helper()
	address := make(chan string, 1)
	background(t, node(t, "streams.js", strconv.FormatInt(longPoll.Milliseconds(), 10)), func(line string) {
		select {
		case address <- line:
		default:
		}
	})
	select {
	case url := <-address:
		return url
	case <-patience(t).Done():
		t.Fatal("the Durable Streams server did not start")
		return ""
	}
}

func conformance(t *testing.T, url string) []verdict {
	t.Helper()
	file := filepath.Join(t.TempDir(), "report.json")
	vitest := node(t, "node_modules/vitest/vitest.mjs", "run", "conformance.test.js",
		"--testTimeout=30000", "--reporter=json", "--outputFile="+file)
	vitest.Env = append(os.Environ(), "STREAMS_URL="+url)
	exit := vitest.Run() // Tests that fail make it fail, so the report decides.

	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatalf("vitest ended with %v, and left no report: %v", exit, err)
	}
	var report struct {
		TestResults []struct{ AssertionResults []verdict }
	}
	must(t, json.Unmarshal(text, &report))
	if len(report.TestResults) != 1 {
		t.Fatalf("vitest ran %d files, want 1", len(report.TestResults))
	}
	return report.TestResults[0].AssertionResults
}
