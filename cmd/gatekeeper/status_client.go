package main

import (
	"bytes"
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
	"strings"

	"github.com/gatekeeper/gatekeeper/internal/admin"
	"github.com/gatekeeper/gatekeeper/internal/config"
)

const (
	maxAnswerBytes = 4 << 20

	adminAddrVar  = config.Prefix + "ADMIN_ADDR"
	adminTokenVar = config.Prefix + "ADMIN_TOKEN"
)

// adminFlags are how a command finds a running gate.
type adminFlags struct{ addr, upstream string }

func addAdminFlags(flags *flag.FlagSet) *adminFlags {
	f := new(adminFlags)
	flags.StringVar(&f.addr, "addr", "", "the admin `address`, as HOST:PORT or a URL (default $"+adminAddrVar+", or that setting's default)")
	flags.StringVar(&f.upstream, "upstream", "", "the `name` of a shard, if the gate has several")
	return f
}

func (f *adminFlags) client() (adminClient, error) {
	defaults, _, err := config.Load(nil)
	if err != nil {
		return adminClient{}, err
	}
	base, err := adminURL(cmp.Or(f.addr, strings.TrimSpace(os.Getenv(adminAddrVar)), string(defaults.AdminAddr)))
	return adminClient{base, strings.TrimSpace(os.Getenv(adminTokenVar)), f.upstream}, err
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

// An adminClient calls a gate's admin API.
type adminClient struct {
	base     *url.URL
	token    string
	upstream string // the shard, if one is named
}

func fetch[T any](ctx context.Context, c adminClient, path string) (*T, error) {
	return callAdmin[T](ctx, c, http.MethodGet, path, nil)
}

// callAdmin sends body, unless it is nil, as JSON to a path under /api/. An answer
// with no content gives the zero T.
func callAdmin[T any](ctx context.Context, c adminClient, method, path string, body any) (*T, error) {
	req, err := c.request(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, fmt.Errorf("no gate answers at %s (see --addr): %w", c.base.Host, errors.Unwrap(err))
	}
	defer resp.Body.Close()

	var (
		decoder = json.NewDecoder(io.LimitReader(resp.Body, maxAnswerBytes))
		answer  T
		problem admin.Problem
	)
	switch {
	case resp.StatusCode == http.StatusNoContent, resp.StatusCode/100 == 2 && decoder.Decode(&answer) == nil:
		return &answer, nil
	case decoder.Decode(&problem) != nil || problem.Code == "":
		return nil, fmt.Errorf("%s answered %d, and does not seem to be a gate's admin address", c.base.Host, resp.StatusCode)
	case problem.Code == "token_required":
		return nil, fmt.Errorf("the gate at %s wants its admin token: set %s to it", c.base.Host, adminTokenVar)
	default:
		return nil, errors.New(strings.Replace(problem.Message, "?upstream=", "--upstream ", 1))
	}
}

func (c adminClient) request(ctx context.Context, method, path string, body any) (*http.Request, error) {
	var payload bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&payload).Encode(body); err != nil {
			return nil, err
		}
	}
	target := c.base.JoinPath("api", path)
	if c.upstream != "" {
		target.RawQuery = url.Values{"upstream": {c.upstream}}.Encode()
	}
	req, err := http.NewRequestWithContext(ctx, method, target.String(), &payload)
	if err != nil {
		return nil, err
	}
	req.Close = true
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	return req, nil
}
