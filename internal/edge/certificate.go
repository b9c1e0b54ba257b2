package edge

import (
	"bytes"
	"crypto/tls"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// ServerTLS returns a configuration that presents the certificate in the two
// PEM files. A handshake reads them again, at most once a second. While they do
// not form a pair, as in the middle of a renewal, the last good one stays.
func ServerTLS(certFile, keyFile string, logger *slog.Logger) (*tls.Config, error) {
	c := &certificate{certFile: certFile, keyFile: keyFile, logger: logger}
	c.check.Interval, c.warning.Interval = time.Second, time.Minute
	if _, err := c.load(); err != nil {
		return nil, err
	}
	return &tls.Config{GetCertificate: c.present}, nil
}

type certificate struct {
	certFile, keyFile string
	logger            *slog.Logger
	current           atomic.Pointer[tls.Certificate]

	check, warning rate.Sometimes
	chain          []byte // the PEM of current; only load touches it, under check
}

func (c *certificate) present(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.check.Do(func() {
		switch changed, err := c.load(); {
		case err != nil:
			c.warning.Do(func() { c.logger.Warn("certificate not reloaded; the last one stays in use", "error", err) })
		case changed:
			c.logger.Info("certificate reloaded", "expires", c.current.Load().Leaf.NotAfter)
		}
	})
	return c.current.Load(), nil
}

// load compares contents, not times: a mounted secret changes by a swap of
// symbolic links, and a copy may keep its old date.
func (c *certificate) load() (changed bool, err error) {
	chain, err := os.ReadFile(c.certFile)
	if err != nil || c.current.Load() != nil && bytes.Equal(chain, c.chain) {
		return false, err
	}
	key, err := os.ReadFile(c.keyFile)
	if err != nil {
		return false, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return false, err
	}
	if time.Now().After(pair.Leaf.NotAfter) {
		c.logger.Warn("certificate has expired", "file", c.certFile, "expired", pair.Leaf.NotAfter)
	}
	c.chain = chain
	c.current.Store(&pair)
	return true, nil
}
