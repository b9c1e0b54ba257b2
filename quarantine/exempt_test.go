package quarantine_test

import (
	"testing"

	"github.com/gatekeeper/gatekeeper/quarantine"
)

func TestExempt(t *testing.T) {
	p := mustNew(t, quarantine.Options{
		Limits: quarantine.Limits{Burst: 1},
		Exempt: []string{" billing ", "id:jobs/nightly", "10.1.2.3/8", "192.0.2.7", "::ffff:192.0.2.9", "2001:DB8::1", "id:192.0.2.50", ""},
	})
	for client, want := range map[string]bool{
		"id:billing":        true,
		"billing":           true,
		"id:jobs/nightly":   true,
		"10.200.0.1":        true,
		"192.0.2.7":         true,
		"192.0.2.9":         true,
		"2001:db8::/64":     true,
		"id:192.0.2.50":     true,
		"192.0.2.50":        false,
		"id:Billing":        false,
		"id:10.200.0.1":     false,
		"192.0.2.8":         false,
		"2001:db8:0:1::/64": false,
		"":                  false,
	} {
		fail(p, client)
		if got := fail(p, client); got != want {
			t.Errorf("client %q is exempt: %t, want %t", client, got, want)
		}
	}
}
