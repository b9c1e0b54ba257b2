package main

import (
	"context"
	"encoding/json"
	"flag"
	"os"
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/admin"
	"github.com/gatekeeper/gatekeeper/internal/diagnosis"
	"github.com/gatekeeper/gatekeeper/internal/warm"
)

const statusTimeout = 10 * time.Second

const statusUsage = `Usage: gatekeeper status [--addr ADDRESS] [--upstream NAME] [--json]

Shows the state of a running gate. The token, if the gate has one, is read from
` + adminTokenVar + `. Of several shards it lists all, and shows the one in most
trouble unless --upstream names another.

`

// A report is all that the status command asks a gate.
type report struct {
	admin.Status
	Permits    admin.Permits       `json:"permits"`
	Failures   []diagnosis.Failure `json:"failures"`
	Quarantine *admin.Quarantine   `json:"quarantine,omitempty"`
	Warm       *warm.Status        `json:"warm,omitempty"`
	WarmError  string              `json:"warm_error,omitempty"`
}

func runStatus(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("status", flag.ContinueOnError)
	gate := addAdminFlags(flags)
	asJSON := flags.Bool("json", false, "print JSON")
	if err := parseFlags(flags, statusUsage, args); err != nil {
		return err
	}

	client, err := gate.client()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	r, err := client.report(ctx)
	if err != nil {
		return err
	}
	if *asJSON {
		return printJSON(r)
	}
	return r.print(os.Stdout)
}

func printJSON[T any](value T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func (c adminClient) report(ctx context.Context) (r report, err error) {
	status, err := fetch[admin.Status](ctx, c, "status")
	if err != nil {
		return r, err
	}
	c.upstream = status.Name // if none was named, the one in most trouble
	permits, err := fetch[admin.Permits](ctx, c, "permits")
	if err != nil {
		return r, err
	}
	failures, err := fetch[admin.Failures](ctx, c, "failures")
	if err != nil {
		return r, err
	}
	r = report{Status: *status, Permits: *permits, Failures: failures.Failures}
	if slices.Contains(r.Features, "quarantine") {
		if r.Quarantine, err = fetch[admin.Quarantine](ctx, c, "quarantine"); err != nil {
			return r, err
		}
	}
	if slices.Contains(r.Features, "warm") {
		if r.Warm, err = fetch[warm.Status](ctx, c, "warm"); err != nil {
			r.WarmError = err.Error() // the rest is worth showing without the store
		}
	}
	return r, nil
}
