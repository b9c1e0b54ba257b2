package admin

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
)

// Limits is [admission.Limits] as the API reads and writes it.
type Limits struct {
	Initial       int      `json:"initial"`
	InitialMin    int      `json:"initial_min"`
	InitialTarget Duration `json:"initial_target"`
	Existing      int      `json:"existing"`
	Subset        int      `json:"subset"`
	MaxWait       Duration `json:"max_wait"`
	MaxWaiters    int      `json:"max_waiters"`
}

var limitNames = strings.NewReplacer(
	"middleware: ", "", "InitialMin", "initial_min", "InitialTarget", "initial_target", "Initial", "initial",
	"Existing", "existing", "Subset", "subset", "MaxWaiters", "max_waiters", "MaxWait", "max_wait",
)

func limitsOf(l admission.Limits) Limits {
	return Limits{
		Initial: l.Initial, InitialMin: l.InitialMin, InitialTarget: Duration(l.InitialTarget),
		Existing: l.Existing, Subset: l.Subset,
		MaxWait: Duration(l.MaxWait), MaxWaiters: l.MaxWaiters,
	}
}

func (s *shard) getLimits(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, s.limits())
}

func (s *shard) patchLimits(w http.ResponseWriter, r *http.Request) {
	patch(s, w, r, "set_limits", s.limits, s.setLimits)
}

func (s *shard) limits() Limits { return limitsOf(s.Gate.Limits()) }

func (s *shard) setLimits(l Limits) error {
	return renameFields(limitNames, s.Gate.SetLimits(admission.Limits{
		Initial: l.Initial, InitialMin: l.InitialMin, InitialTarget: time.Duration(l.InitialTarget),
		Existing: l.Existing, Subset: l.Subset,
		MaxWait: time.Duration(l.MaxWait), MaxWaiters: l.MaxWaiters,
	}))
}

// renameFields rewords a library's error with the API's names for its fields.
func renameFields(names *strings.Replacer, err error) error {
	if err == nil {
		return nil
	}
	return errors.New(names.Replace(err.Error()))
}
