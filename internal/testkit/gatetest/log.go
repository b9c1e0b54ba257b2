package gatetest

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
)

// Record is one line of the log, by key.
type Record map[string]json.RawMessage

// Text returns a string's value, any other value as JSON, and "" for a key that
// is absent.
func (r Record) Text(key string) string {
	var text string
	if json.Unmarshal(r[key], &text) != nil {
		return string(r[key])
	}
	return text
}

// Log returns all that the gate has written to standard error.
func (g *Gate) Log() string { return g.log.String() }

// Records returns the log's records that have the given message, or all of them
// for "".
func (g *Gate) Records(message string) []Record {
	var records []Record
	for line := range strings.Lines(g.Log()) {
		var r Record
		if json.Unmarshal([]byte(line), &r) == nil && (message == "" || r.Text("msg") == message) {
			records = append(records, r)
		}
	}
	return records
}

// Await returns the first record with the given message, once there is one. It
// gives up when ctx ends, when the gate exits, or after [Patience].
func (g *Gate) Await(ctx context.Context, message string) (Record, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	var found []Record
	err := Poll(ctx, func() error {
		missing := fmt.Errorf("the gate has not logged %q", message)
		select {
		case <-g.exited:
			missing = fmt.Errorf("%w, and has ended with %s", missing, g.cmd.ProcessState)
			cancel()
		default:
		}
		if found = g.Records(message); len(found) == 0 {
			return missing
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return found[0], nil
}

// log is a buffer that may be read while the process writes to it.
type log struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
