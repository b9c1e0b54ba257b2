package e2e

import (
	"context"
	"io"
	"math"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// A user sends single requests for shapes, and never retries.
type user struct {
	t      *testing.T
	url    string
	secret string
	client *http.Client
}

// An answer is a whole response. Its status is 0 if the exchange failed.
type answer struct {
	status int
	header http.Header
	body   string
	err    error
}

func (a answer) handle() string { return a.header.Get("Electric-Handle") }

func newUser(t *testing.T, base, secret string) *user {
	client := &http.Client{Timeout: gatetest.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: math.MaxInt}}
	t.Cleanup(client.CloseIdleConnections)
	return &user{t: t, url: base, secret: secret, client: client}
}

func (u *user) get(query string) answer { return u.send(u.t.Context(), http.MethodGet, query, "") }

// send puts the user's secret first, so that one in the query overrides it.
func (u *user) send(ctx context.Context, method, query, body string) answer {
	if u.secret != "" {
		query = "secret=" + url.QueryEscape(u.secret) + "&" + query
	}
	req, err := http.NewRequestWithContext(ctx, method, u.url+"/v1/shape?"+query, strings.NewReader(body))
	if err != nil {
		return answer{err: err}
	}
	if body != "" {
		req.Header.Set("Content-Type", "application/json")
	}
	return u.roundTrip(req)
}

// roundTrip sends req, and reads its answer to the end.
func (u *user) roundTrip(req *http.Request) answer {
	resp, err := u.client.Do(req)
	if err != nil {
		return answer{err: err}
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return answer{err: err}
	}
	return answer{status: resp.StatusCode, header: resp.Header, body: string(text)}
}

// rush starts n exchanges at once. The function that it returns waits for them.
func (u *user) rush(n int, exchange func(i int) answer) func() []answer {
	answers := make([]answer, n)
	var running sync.WaitGroup
	for i := range answers {
		running.Go(func() { answers[i] = exchange(i) })
	}
	u.t.Cleanup(running.Wait)
	return func() []answer {
		running.Wait()
		return answers
	}
}

// rushFor is rush with the same GET n times.
func (u *user) rushFor(n int, query string) func() []answer {
	return u.rush(n, func(int) answer { return u.get(query) })
}

func expectStatus(t *testing.T, what string, want int, answers ...answer) {
	t.Helper()
	var wrong []answer
	for _, a := range answers {
		if a.status != want {
			wrong = append(wrong, a)
		}
	}
	if len(wrong) > 0 {
		a := wrong[0]
		t.Errorf("%s: %d of %d did not get %d; the first got %d %.200q, error %v",
			what, len(wrong), len(answers), want, a.status, a.body, a.err)
	}
}
