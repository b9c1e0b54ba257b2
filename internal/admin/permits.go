package admin

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/diagnosis"
	"github.com/gatekeeper/gatekeeper/middleware"
)

const maxTables = 10

// Permits is the answer to GET /api/permits.
type Permits struct {
	Total   int      `json:"total"`   // holders that match, listed or not
	Held    int      `json:"held"`    // holders in all
	Permits []Permit `json:"permits"` // oldest first
	Tables  []Table  `json:"tables"`  // busiest first
}

// Permit is one holder.
type Permit struct {
	ID            uint64  `json:"id"`
	Class         string  `json:"class"`
	Table         string  `json:"table"` // or the path; a client's text
	Key           string  `json:"key"`
	Client        string  `json:"client"`
	RequestID     string  `json:"request_id,omitempty"`
	AgeSeconds    float64 `json:"age_seconds"`
	WaitedSeconds float64 `json:"waited_seconds"`
	Status        int     `json:"status"` // 0 until the upstream's headers
	BytesSent     int64   `json:"bytes_sent"`
	Background    bool    `json:"background"`
	Lasting       bool    `json:"lasting"` // a poll or a stream
}

// Table counts the permits that one table's shapes hold.
type Table struct {
	Name    string         `json:"name"`
	Permits int            `json:"permits"`
	Classes map[string]int `json:"classes"`
}

func (s *shard) getPermits(w http.ResponseWriter, r *http.Request) {
	search, err := searchOf(r)
	if err != nil {
		writeBadRequest(w, err)
		return
	}
	all := s.Gate.Permits()
	holders, err := ofClass(all, r.URL.Query().Get("class"))
	if err != nil {
		writeBadRequest(w, err)
		return
	}
	holders = keep(search, holders, func(p middleware.Permit) []string {
		return []string{p.Client, p.RequestID, p.Name, p.Table, p.Key.String()}
	})

	answer := Permits{Total: len(holders), Held: len(all), Permits: []Permit{}, Tables: busiestTables(holders)}
	for _, p := range page(search, holders) {
		answer.Permits = append(answer.Permits, Permit{
			ID: s.idBase + p.ID, Class: p.Class.String(), Table: diagnosis.TableLabel(p.Table, p.Name), Key: p.Key.String(),
			Client: p.Client, RequestID: p.RequestID,
			AgeSeconds: diagnosis.Seconds(time.Since(p.Since)), WaitedSeconds: diagnosis.Seconds(p.Waited),
			Status: p.Status, BytesSent: p.Bytes, Background: p.Background, Lasting: p.Lasting,
		})
	}
	writeJSON(w, http.StatusOK, answer)
}

func (s *shard) endPermit(w http.ResponseWriter, r *http.Request) {
	id, err := strconv.ParseUint(chi.URLParam(r, "id"), 10, 64)
	if err != nil {
		writeBadRequest(w, errors.New("a permit's id is a whole number, as /api/permits lists it"))
		return
	}
	if id < s.idBase || !s.Gate.End(id-s.idBase) {
		writeProblem(w, http.StatusNotFound, "not_found", "that permit is not held; it was released, or the gate has restarted")
		return
	}
	s.logChange(r, "end_permit", slog.Uint64("permit", id))
	w.WriteHeader(http.StatusNoContent)
}

// ofClass keeps the holders of the named class, or all if name is empty.
func ofClass(holders []middleware.Permit, name string) ([]middleware.Permit, error) {
	if name == "" {
		return holders, nil
	}
	for _, class := range admission.Classes() {
		if strings.EqualFold(name, class.String()) {
			return slices.DeleteFunc(holders, func(p middleware.Permit) bool { return p.Class != class }), nil
		}
	}
	return nil, errors.New("class must be initial, existing or subset")
}

func busiestTables(holders []middleware.Permit) []Table {
	byName := make(map[string]Table)
	for _, p := range holders {
		name := diagnosis.TableLabel(p.Table, p.Name)
		t, ok := byName[name]
		if !ok {
			t = Table{Name: name, Classes: make(map[string]int)}
		}
		t.Permits++
		t.Classes[p.Class.String()]++
		byName[name] = t
	}
	tables := slices.AppendSeq([]Table{}, maps.Values(byName))
	slices.SortFunc(tables, func(a, b Table) int { return cmp.Or(b.Permits-a.Permits, strings.Compare(a.Name, b.Name)) })
	return tables[:min(len(tables), maxTables)]
}
