package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// Limits is [admission.Limits] and [admission.Tables] as the API reads and writes
// them.
type Limits struct {
	Initial       int      `json:"initial"`
	InitialMin    int      `json:"initial_min"`
	InitialTarget Duration `json:"initial_target"`
	Existing      int      `json:"existing"`
	Subset        int      `json:"subset"`
	MaxWait       Duration `json:"max_wait"`
	MaxWaiters    int      `json:"max_waiters"`

	TableLimits     ByTable[int]                `json:"table_limits"`
	TablePriorities ByTable[admission.Priority] `json:"table_priorities"`
}

// ByTable holds a setting for each table.
type ByTable[V any] map[string]V

// UnmarshalJSON changes only the tables that are named, in any spelling that
// Electric takes. null removes a table's setting.
func (b *ByTable[V]) UnmarshalJSON(text []byte) error {
	var changes map[string]*V
	if err := json.Unmarshal(text, &changes); err != nil {
		return err
	}
	*b = byTable(*b)
	for table, value := range changes {
		if value == nil {
			delete(*b, protocol.TableName(table))
		}
	}
	for table, value := range changes { // second, in case both spellings are one table
		if value != nil {
			(*b)[protocol.TableName(table)] = *value
		}
	}
	return nil
}

// byTable returns a copy that is never nil.
func byTable[V any](settings map[string]V) ByTable[V] {
	b := make(ByTable[V])
	maps.Copy(b, settings)
	return b
}

var limitNames = strings.NewReplacer(
	"limit InitialMin", "initial_min", "limit InitialTarget", "initial_target", "limit Initial", "initial",
	"limit Existing", "existing", "limit Subset", "subset", "limit MaxWaiters", "max_waiters", "limit MaxWait", "max_wait",
)

func (s *shard) getLimits(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, s.limits())
}

func (s *shard) patchLimits(w http.ResponseWriter, r *http.Request) {
	patch(s, w, r, "set_limits", s.limits, s.setLimits)
}

func (s *shard) limits() Limits {
	l, tables := s.Gate.Limits(), s.Gate.Tables()
	return Limits{
		Initial: l.Initial, InitialMin: l.InitialMin, InitialTarget: Duration(l.InitialTarget),
		Existing: l.Existing, Subset: l.Subset,
		MaxWait: Duration(l.MaxWait), MaxWaiters: l.MaxWaiters,
		TableLimits: byTable(tables.Limits), TablePriorities: byTable(tables.Priorities),
	}
}

func (s *shard) setLimits(l Limits) error {
	limits := admission.Limits{
		Initial: l.Initial, InitialMin: l.InitialMin, InitialTarget: time.Duration(l.InitialTarget),
		Existing: l.Existing, Subset: l.Subset,
		MaxWait: time.Duration(l.MaxWait), MaxWaiters: l.MaxWaiters,
	}
	if err := errors.Join(
		renameFields(limitNames, limits.Validate()),
		inField("table_limits", admission.Tables{Limits: l.TableLimits}.Validate()),
		inField("table_priorities", admission.Tables{Priorities: l.TablePriorities}.Validate()),
	); err != nil {
		return err
	}
	if now := s.Gate.Tables(); !maps.Equal(now.Limits, l.TableLimits) || !maps.Equal(now.Priorities, l.TablePriorities) {
		if err := s.Gate.SetTables(admission.Tables{Limits: l.TableLimits, Priorities: l.TablePriorities}); err != nil {
			return err
		}
	}
	return s.Gate.SetLimits(limits)
}

// renameFields rewords a library's error so that each line begins with the API's
// name for a field, which is how the dashboard finds the field to mark.
func renameFields(names *strings.Replacer, err error) error {
	if err == nil {
		return nil
	}
	return errors.New(names.Replace(err.Error()))
}

func inField(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", name, err)
}
