package admin

import (
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/quarantine"
)

// Quarantine is the answer to GET /api/quarantine.
type Quarantine struct {
	Limits  QuarantineLimits  `json:"limits"`
	Rules   []QuarantineRule  `json:"rules"`
	Total   int               `json:"total"`   // that are refused now and match, listed or not
	Entries []QuarantineEntry `json:"entries"` // longest wait first
}

// QuarantineLimits is [quarantine.Limits] as the API reads and writes it.
type QuarantineLimits struct {
	Burst               int      `json:"burst"`
	RefillEvery         Duration `json:"refill_every"`
	NewShapeBurst       int      `json:"new_shape_burst"`
	NewShapeRefillEvery Duration `json:"new_shape_refill_every"`
}

// QuarantineRule is [quarantine.Stats] as the API writes it.
type QuarantineRule struct {
	Rule      quarantine.Rule `json:"rule"`
	Tracked   int             `json:"tracked"`
	Capacity  int             `json:"capacity"`
	Refused   uint64          `json:"refused"`
	Untracked uint64          `json:"untracked"`
}

// QuarantineEntry is a budget that has no token now.
type QuarantineEntry struct {
	Rule   quarantine.Rule `json:"rule"`
	Client string          `json:"client"`
	Table  string          `json:"table,omitempty"`
	Key    string          `json:"key,omitempty"`
	Until  time.Time       `json:"until"`
}

var quarantineNames = strings.NewReplacer(
	"quarantine: ", "", "NewShapeRefillEvery", "new_shape_refill_every", "NewShapeBurst", "new_shape_burst",
	"RefillEvery", "refill_every", "Burst", "burst",
)

func (s *shard) getQuarantine(w http.ResponseWriter, r *http.Request) {
	search, err := searchOf(r)
	if err != nil {
		writeBadRequest(w, err)
		return
	}
	entries := keep(search, s.Quarantine.List(), func(e quarantine.Entry) []string {
		listed := entryOf(e)
		return []string{listed.Client, listed.Table, listed.Key}
	})
	answer := Quarantine{Limits: s.quarantineLimits(), Total: len(entries), Entries: []QuarantineEntry{}}
	for _, stats := range s.Quarantine.Stats() {
		answer.Rules = append(answer.Rules, QuarantineRule(stats))
	}
	for _, e := range page(search, entries) {
		answer.Entries = append(answer.Entries, entryOf(e))
	}
	writeJSON(w, http.StatusOK, answer)
}

func (s *shard) patchQuarantine(w http.ResponseWriter, r *http.Request) {
	patch(s, w, r, "set_quarantine", s.quarantineLimits, s.setQuarantineLimits)
}

// liftQuarantine refills the budgets of a client, of a shape, or of the pair,
// under one rule or both. A misspelt parameter is an error, since ignoring it
// would lift more.
func (s *shard) liftQuarantine(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	client, key := query.Get("client"), strings.ToLower(query.Get("key"))
	rule := quarantine.Rule(strings.ToLower(query.Get("rule")))
	all := strings.EqualFold(query.Get("all"), "true")
	for _, known := range []string{"client", "key", "rule", "all", shardParam} {
		query.Del(known)
	}
	if len(query) > 0 || client == "" && key == "" && !all {
		writeBadRequest(w, errors.New("say what to lift: client, key or both, as they are listed, or all=true"))
		return
	}
	if rule != "" && rule != quarantine.Failures && rule != quarantine.NewShapes {
		writeBadRequest(w, errors.New("rule must be failures or new_shapes"))
		return
	}
	lifted := s.Quarantine.Lift(func(e quarantine.Entry) bool {
		listed := entryOf(e)
		return (client == "" || client == listed.Client) && (key == "" || key == listed.Key) && (rule == "" || rule == e.Rule)
	})
	s.logChange(r, "lift_quarantine", slog.String("client", client), slog.String("key", key), slog.Int("lifted", lifted))
	writeJSON(w, http.StatusOK, map[string]int{"lifted": lifted})
}

func (s *shard) quarantineLimits() QuarantineLimits {
	l := s.Quarantine.Limits()
	return QuarantineLimits{l.Burst, Duration(l.RefillEvery), l.NewShapeBurst, Duration(l.NewShapeRefillEvery)}
}

func (s *shard) setQuarantineLimits(l QuarantineLimits) error {
	// The library reads zero as its default, which is not what anyone means here.
	const positive = " must be above 0; a burst of 0 turns a rule off"
	if l.RefillEvery <= 0 {
		return errors.New("refill_every" + positive)
	}
	if l.NewShapeRefillEvery <= 0 {
		return errors.New("new_shape_refill_every" + positive)
	}
	return renameFields(quarantineNames, s.Quarantine.SetLimits(quarantine.Limits{
		Burst: l.Burst, RefillEvery: time.Duration(l.RefillEvery),
		NewShapeBurst: l.NewShapeBurst, NewShapeRefillEvery: time.Duration(l.NewShapeRefillEvery),
	}))
}

func entryOf(e quarantine.Entry) QuarantineEntry {
	// JSON would mend bad UTF-8 anyway. Doing it here lets the listed name match.
	listed := QuarantineEntry{Rule: e.Rule, Client: strings.ToValidUTF8(e.Client, "\uFFFD"), Table: e.Name, Until: e.Until}
	if e.Rule == quarantine.Failures {
		listed.Key = e.Key.String()
	}
	return listed
}
