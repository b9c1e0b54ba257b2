package peer

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/procfs"
)

// Usage is what a peer and its worker processes use.
type Usage struct {
	CPU    time.Duration // user and system, since the start
	Memory int64         // resident bytes, but for those of mapped files
}

// Usage reads the kernel's accounts.
func (p *Process) Usage() (Usage, error) {
	procs, err := procfs.AllProcs()
	if err != nil {
		return Usage{}, err
	}
	var total Usage
	for _, proc := range procs {
		stat, err := proc.Stat()
		if err != nil || stat.PID != p.pid && stat.PPID != p.pid {
			continue
		}
		status, err := proc.NewStatus()
		if err != nil {
			return Usage{}, err
		}
		total.CPU += time.Duration(stat.CPUTime() * float64(time.Second))
		total.Memory += int64(status.RssAnon + status.RssShmem)
	}
	if total.Memory == 0 {
		return Usage{}, errors.New("the proxy has exited")
	}
	return total, nil
}

// Status is what gatekeeper says of itself, summed over its classes.
type Status struct{ Epoch, Permits, Waiting, AdaptiveLimit int }

// Status asks gatekeeper. For any other peer it is zero.
func (p *Process) Status(ctx context.Context) (Status, error) {
	if p.Gate == nil {
		return Status{}, nil
	}
	body, err := p.Gate.Admin(ctx, http.MethodGet, "/api/status", "")
	if err != nil {
		return Status{}, err
	}
	var answer struct {
		Epoch   int `json:"epoch"`
		Classes []struct {
			InUse         int `json:"in_use"`
			Waiting       int `json:"waiting"`
			AdaptiveLimit int `json:"adaptive_limit"`
		} `json:"classes"`
	}
	if err := json.Unmarshal(body, &answer); err != nil {
		return Status{}, err
	}
	status := Status{Epoch: answer.Epoch}
	for _, class := range answer.Classes {
		status.Permits += class.InUse
		status.Waiting += class.Waiting
		status.AdaptiveLimit += class.AdaptiveLimit
	}
	return status, nil
}
