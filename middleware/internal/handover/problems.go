package handover

import (
	"fmt"
	"net/http"
	"strings"
)

var (
	unreachable = &Problem{
		"the target does not answer",
		"check that it runs, and that the gate can reach it at that address and trusts its certificate",
	}
	loop = &Problem{
		"the target is this gate itself, or leads back to it",
		"give the address of the new instance of the upstream",
	}
	unauthorized = &Problem{
		"the target rejects credentials that the old instance accepts",
		"give it the same secret as the old instance (ELECTRIC_SECRET)",
	}
	foreignHandles = &Problem{
		"the target is read-only and does not have the old instance's shapes, so it shares that one's replication stream but not its storage",
		"give it its own ELECTRIC_REPLICATION_STREAM_ID, or the same ELECTRIC_STORAGE_DIR on a shared volume",
	}
	lostTarget = &Problem{
		"the target stopped serving during the switch, so clients are on the old instance",
		"see the target's log, and switch again once it is healthy",
	}
	calledOff = &Problem{
		"the switch was called off, so clients are on the old instance",
		"switch again",
	}

	// ErrStopped ends a switch with its gate, and leaves each client where it is.
	ErrStopped = &Problem{
		"the gate is shutting down",
		"switch again once it is back",
	}
)

func unhealthy(status int) *Problem {
	if status == 0 {
		return unreachable
	}
	return &Problem{
		fmt.Sprintf("the target is not ready: its health check answers %d", status),
		"wait until it has started, and see its log if it does not",
	}
}

func unproven(status int) *Problem {
	return &Problem{
		fmt.Sprintf("the target's health check answers %d, and no client has a shape to try it with", status),
		"check the address, or force the switch",
	}
}

func broken(failures []Failure) *Problem {
	var kinds []string
	for _, f := range failures[:min(len(failures), 3)] {
		answer := "no answer"
		if f.Status != 0 {
			answer = strings.TrimSpace(fmt.Sprint(f.Status, " ", http.StatusText(f.Status)))
		}
		kinds = append(kinds, fmt.Sprintf("%d of %q (%s)", f.Shapes, f.Table, answer))
	}
	return &Problem{
		"shapes that work on the old instance fail on the target: " + strings.Join(kinds, ", "),
		"see the target's log and check its database and permissions, or force the switch to move these clients regardless",
	}
}

func uncommitted(err error) *Problem {
	return &Problem{"the switch could not be committed: " + err.Error(), "remove the cause, and switch again"}
}

func busy(requests int) *Problem {
	return &Problem{
		fmt.Sprintf("the target serves all new requests, but after %v the old instance still has %d", drainLimit, requests),
		"stop it once they have ended, or cut them by stopping it now",
	}
}
