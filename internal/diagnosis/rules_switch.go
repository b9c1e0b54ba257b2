package diagnosis

import (
	"cmp"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
)

// failedSwitchShown is how long a switch that failed stays a finding.
const failedSwitchShown = 5 * time.Minute

func (r *Report) switching() bool { return r.Switch != nil && r.Switch.Phase.Active() }

func switching(r *Report) (headline, advice string) {
	switch {
	case !r.switching():
		return "", ""
	case r.Switch.MayStop:
		advice = "Clients are served by the old instance until it stops."
	case r.Switch.CanAbort:
		advice = "Keep the old instance running. No client has been moved, so an abort costs nothing."
	default:
		advice = "Keep the old instance running. The way back is another switch."
	}
	return r.Switch.Summary, cmp.Or(r.Switch.Cure, advice)
}

func switchFailed(r *Report) (headline, advice string) {
	if r.Switch == nil || r.Switch.Phase != middleware.SwitchFailed || r.Time.Sub(r.Switch.Ended) > failedSwitchShown {
		return "", ""
	}
	return r.Switch.Summary, r.Switch.Cure
}

func switchUnsaved(r *Report) (headline, advice string) {
	if r.Switch == nil || r.Switch.UpdateSetting == "" {
		return "", ""
	}
	return "A restart would undo the switch.", r.Switch.UpdateSetting
}
