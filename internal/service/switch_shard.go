package service

import (
	"net/url"

	"github.com/gatekeeper/gatekeeper/internal/config"
	"github.com/gatekeeper/gatekeeper/internal/cutover"
	"github.com/gatekeeper/gatekeeper/internal/store"
)

// newCutover returns the owner of the shard's proxies.
func (sh *Shard) newCutover() (*cutover.Controller, error) {
	setting := config.Prefix + "UPSTREAM_URL"
	if sh.name != "" {
		setting = sh.name + " in " + config.Prefix + "UPSTREAMS"
	}
	return cutover.New(cutover.Options{
		Configured: sh.url,
		Setting:    setting,
		Logger:     sh.logger,
		Connect:    func(u *url.URL) (cutover.Proxy, error) { return sh.NewProxy(u) },
		Parse: func(text string) (*url.URL, error) {
			u, err := config.ParseUpstream(text)
			if err != nil {
				return nil, err
			}
			return u, sh.cfg.CheckTarget(u)
		},
	})
}

// cutoverParts takes nil records from a gate that has no store.
func (sh *Shard) cutoverParts(records *store.Shard) cutover.Parts {
	return cutover.Parts{
		Gate:     sh.gate,
		Store:    records,
		Recorded: records != nil && sh.cfg.Warm != config.WarmOff,
		Secret:   string(sh.cfg.WarmSecret),
	}
}
