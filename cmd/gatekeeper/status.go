package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/admin"
	"github.com/gatekeeper/gatekeeper/internal/config"
	"github.com/gatekeeper/gatekeeper/internal/warm"
)

const (
	statusTimeout  = 10 * time.Second
	maxAnswerBytes = 4 << 20

	adminAddrVar  = config.Prefix + "ADMIN_ADDR"
	adminTokenVar = config.Prefix + "ADMIN_TOKEN"
)

const statusUsage = `Usage: gatekeeper status [--addr ADDRESS] [--json]

Shows the state of a running gate. The token, if the gate has one, is read from
` + adminTokenVar + `.

`

// A report is all that the status command asks a gate.
type report struct {
	admin.Status
	Permits    admin.Permits     `json:"permits"`
	Quarantine *admin.Quarantine `json:"quarantine,omitempty"`
	Warm       *warm.Status      `json:"warm,omitempty"`
	WarmError  string            `json:"warm_error,omitempty"`
}

func runStatus(ctx context.Context, args []string) error {
	defaults, _, err := config.Load(nil)
	if err != nil {
		return err
	}
	flags := flag.NewFlagSet("status", flag.ContinueOnError)
	addr := flags.String("addr", "", fmt.Sprintf("the admin `address`, as HOST:PORT or a URL (default $%s, or %s)", adminAddrVar, defaults.AdminAddr))
	asJSON := flags.Bool("json", false, "print JSON")
	if err := parseFlags(flags, statusUsage, args); err != nil {
		return err
	}

	base, err := adminURL(cmp.Or(*addr, strings.TrimSpace(os.Getenv(adminAddrVar)), string(defaults.AdminAddr)))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	r, err := adminClient{base, strings.TrimSpace(os.Getenv(adminTokenVar))}.report(ctx)
	if err != nil {
		return err
	}
	if *asJSON {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		return encoder.Encode(r)
	}
	return r.print(os.Stdout)
}

// adminURL turns a URL, or an address that a gate listens on, into one to call.
func adminURL(addr string) (*url.URL, error) {
	addr = strings.TrimSpace(addr)
	if !strings.Contains(addr, "://") {
		addr = "http://" + addr
	}
	u, err := url.Parse(addr)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the admin address must be HOST:PORT, or an http or https URL")
	}
	if host := u.Hostname(); host == "" || net.ParseIP(host).IsUnspecified() {
		u.Host = net.JoinHostPort("localhost", u.Port())
	}
	return u, nil
}

type adminClient struct {
	base  *url.URL
	token string
}

func (c adminClient) report(ctx context.Context) (r report, err error) {
	status, err := fetch[admin.Status](ctx, c, "status")
	if err != nil {
		return r, err
	}
	permits, err := fetch[admin.Permits](ctx, c, "permits")
	if err != nil {
		return r, err
	}
	r = report{Status: *status, Permits: *permits}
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

func fetch[T any](ctx context.Context, c adminClient, path string) (*T, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.base.JoinPath("api", path).String(), nil)
	if err != nil {
		return nil, err
	}
	req.Close = true
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, fmt.Errorf("no gate answers at %s (see --addr): %w", c.base.Host, errors.Unwrap(err))
	}
	defer resp.Body.Close()

	var (
		body    = json.NewDecoder(io.LimitReader(resp.Body, maxAnswerBytes))
		answer  T
		problem admin.Problem
	)
	switch {
	case resp.StatusCode == http.StatusOK && body.Decode(&answer) == nil:
		return &answer, nil
	case body.Decode(&problem) != nil || problem.Code == "":
		return nil, fmt.Errorf("%s answered %d, and does not seem to be a gate's admin address", c.base.Host, resp.StatusCode)
	case problem.Code == "token_required":
		return nil, fmt.Errorf("the gate at %s wants its admin token: set %s to it", c.base.Host, adminTokenVar)
	default:
		return nil, errors.New(problem.Message)
	}
}
