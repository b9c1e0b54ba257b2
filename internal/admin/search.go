package admin

import (
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/gatekeeper/gatekeeper/internal/diagnosis"
)

const (
	defaultListed = 100
	maxListed     = 100_000
)

// A search picks one page of the entries of a list that hold some text.
type search struct {
	text          string // in lower case
	offset, limit int
}

func searchOf(r *http.Request) (search, error) {
	limit, err := queryInt(r, "limit", defaultListed, maxListed)
	if err != nil {
		return search{}, err
	}
	offset, err := queryInt(r, "offset", 0, math.MaxInt32)
	return search{strings.ToLower(strings.TrimSpace(r.URL.Query().Get("search"))), int(offset), int(limit)}, err
}

// keep deletes the entries that have the search's text in none of their fields.
func keep[T any](s search, entries []T, fields func(T) []string) []T {
	if s.text == "" {
		return entries
	}
	return slices.DeleteFunc(entries, func(entry T) bool {
		return !slices.ContainsFunc(fields(entry), func(field string) bool { return strings.Contains(strings.ToLower(field), s.text) })
	})
}

func page[T any](s search, entries []T) []T {
	entries = entries[min(s.offset, len(entries)):]
	return entries[:min(s.limit, len(entries))]
}

// Failures is the answer to GET /api/failures.
type Failures struct {
	Total    int                 `json:"total"`    // that are remembered and match, listed or not
	Failures []diagnosis.Failure `json:"failures"` // newest first
}

func (s *shard) getFailures(w http.ResponseWriter, r *http.Request) {
	search, err := searchOf(r)
	if err != nil {
		writeBadRequest(w, err)
		return
	}
	failures := keep(search, s.Traffic.Failures(), func(f diagnosis.Failure) []string {
		return []string{f.Client, f.RequestID, f.Table, f.Key, string(f.Answer)}
	})
	writeJSON(w, http.StatusOK, Failures{len(failures), page(search, failures)})
}
