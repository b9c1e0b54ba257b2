package edge

import (
	"bytes"
	"crypto/tls"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// A Certificate is the pair in two PEM files. A handshake reads them again, at most
// once a second. While they do not form a pair, as in the middle of a renewal, the
// last good one stays.
type Certificate struct {
	certFile, keyFile string
	logger            *slog.Logger
	current           atomic.Pointer[tls.Certificate]
	check, warning    rate.Sometimes

	mu    sync.Mutex // held for a whole load
	chain []byte     // the PEM of current
}

// LoadCertificate reads a certificate chain and its key.
func LoadCertificate(certFile, keyFile string, logger *slog.Logger) (*Certificate, error) {
	c := &Certificate{certFile: certFile, keyFile: keyFile, logger: logger}
	c.check.Interval, c.warning.Interval = time.Second, time.Minute
	if _, err := c.load(); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Certificate) present(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.check.Do(func() {
		if changed, err := c.load(); err != nil {
			c.warning.Do(func() { c.log(err) })
		} else if changed {
			c.log(nil)
		}
	})
	return c.current.Load(), nil
}

// reload logs its result even if nothing has changed, since somebody has asked.
func (c *Certificate) reload() {
	_, err := c.load()
	c.log(err)
}

func (c *Certificate) log(err error) {
	if err != nil {
		c.logger.Warn("certificate not reloaded; the last one stays in use", "error", err)
		return
	}
	c.logger.Info("certificate reloaded", "expires", c.current.Load().Leaf.NotAfter)
}

// load compares contents, not times: a mounted secret changes by a swap of
// symbolic links, and a copy may keep its old date.
func (c *Certificate) load() (changed bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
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
