package edge

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// A pair is the two files of a certificate.
type pair struct{ cert, key string }

func newPair(t *testing.T) pair {
	dir := t.TempDir()
	return pair{filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// issue writes a self-signed certificate for loopback, and returns a pool that trusts it.
func (p pair) issue(t *testing.T, name string) *x509.CertPool {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	for file, block := range map[string]*pem.Block{
		p.cert: {Type: "CERTIFICATE", Bytes: der},
		p.key:  {Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))},
	} {
		if err := os.WriteFile(file, pem.EncodeToMemory(block), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	roots := x509.NewCertPool()
	roots.AddCert(must(x509.ParseCertificate(der)))
	return roots
}

func (p pair) load(t *testing.T, logger *slog.Logger) *Certificate {
	certificate, err := LoadCertificate(p.cert, p.key, logger)
	if err != nil {
		t.Fatal(err)
	}
	return certificate
}

func TestRenewedCertificateIsPresentedOnceItIsWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		live, renewed := newPair(t), newPair(t)
		live.issue(t, "old")
		renewed.issue(t, "new")
		certificate := live.load(t, slog.New(slog.NewTextHandler(&log, nil)))
		presented := func() string {
			time.Sleep(time.Second)
			return must(certificate.present(nil)).Leaf.Subject.CommonName
		}
		expect(t, presented(), "old")

		_ = os.Remove(live.cert)
		expect(t, presented(), "old")
		_ = os.Rename(renewed.cert, live.cert)
		expect(t, presented(), "old")
		_ = os.Rename(renewed.key, live.key)
		expect(t, presented(), "new")
		expect(t, presented(), "new")

		lines := strings.Split(strings.TrimSpace(log.String()), "\n")
		if len(lines) != 2 || !strings.Contains(lines[0], "not reloaded") || !strings.Contains(lines[1], "certificate reloaded") {
			t.Errorf("got the log %q, want one warning and one reload", lines)
		}
	})
}

func TestReloadDoesNotWaitForAHandshake(t *testing.T) {
	var log strings.Builder
	files := newPair(t)
	files.issue(t, "old")
	certificate := files.load(t, slog.New(slog.NewTextHandler(&log, nil)))
	s := start(t, hello, func(o *Options) { o.Certificate = certificate })
	files.issue(t, "new")
	s.ReloadCertificate()
	_ = os.Remove(files.cert)
	s.ReloadCertificate()
	expect(t, certificate.current.Load().Leaf.Subject.CommonName, "new")
	if got := log.String(); !strings.Contains(got, "certificate reloaded") || !strings.Contains(got, "not reloaded") {
		t.Errorf("got the log %q, want one reload and one warning", got)
	}
}

func TestBadCertificateStopsTheStart(t *testing.T) {
	one, other := newPair(t), newPair(t)
	one.issue(t, "one")
	other.issue(t, "other")
	empty := filepath.Join(t.TempDir(), "empty.pem")
	_ = os.WriteFile(empty, nil, 0o600)
	for name, files := range map[string]pair{
		"another's key": {one.cert, other.key},
		"swapped":       {one.key, one.cert},
		"missing":       {one.cert, one.key + ".gone"},
		"empty":         {empty, one.key},
	} {
		if _, err := LoadCertificate(files.cert, files.key, slog.New(slog.DiscardHandler)); err == nil {
			t.Errorf("%s: got no error", name)
		}
	}
}
