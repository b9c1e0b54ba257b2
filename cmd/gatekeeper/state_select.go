package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/gatekeeper/gatekeeper/internal/config"
	"github.com/gatekeeper/gatekeeper/internal/store"
)

// A selection is the shard that a command works on, in an open store.
type selection struct {
	cfg    config.Config
	logger *slog.Logger
	store  *store.Store
	// shard has no Shapes if the store does not know it yet, and a nil Shard if
	// nothing says which one is meant.
	shard  store.Listing
	others []store.Listing
}

// upstreamFlag declares the flag whose value selectShard takes.
func upstreamFlag(flags *flag.FlagSet) *string {
	return flags.String("upstream", "", "whose shapes: a shard's `NAME`, or the URL of a gate's upstream (default: the one in the settings, or the only one)")
}

// selectShard reads the gate's settings, opens its store with open, and finds the
// shard that upstream names. The caller closes the store.
func selectShard(ctx context.Context, open func(context.Context, string) (*store.Store, error), upstream string) (*selection, error) {
	// A command listens nowhere, and paces its own requests whatever the gate does.
	cfg, logger, err := loadConfig(config.Prefix+"DRY_RUN=false", config.Prefix+"LISTEN_ADDR=127.0.0.1:0", config.Prefix+"ADMIN_ADDR=127.0.0.1:0")
	switch {
	case err != nil:
		return nil, err
	case cfg.StateURL == "":
		return nil, fmt.Errorf("%s must name the store in which a gate with %s=record keeps the shapes", config.StateURLVar, config.WarmVar)
	case cfg.Protocol != config.ProtocolElectric:
		return nil, fmt.Errorf("recorded shapes need %sPROTOCOL=electric: only there does a read create a resource", config.Prefix)
	}
	s := &selection{cfg: cfg, logger: logger}
	if s.store, err = open(ctx, string(cfg.StateURL)); err != nil {
		return nil, fmt.Errorf("%s: %w", config.StateURLVar, err)
	}
	if s.others, err = s.store.Shards(ctx); err != nil {
		err = fmt.Errorf("%s: %w", config.StateURLVar, err)
	} else {
		err = s.choose(ctx, strings.TrimSpace(upstream))
	}
	if err != nil {
		return nil, errors.Join(err, s.store.Close())
	}
	return s, nil
}

// choose takes the shard out of s.others. It never guesses among several: one
// tenant's queries would run on another's database.
func (s *selection) choose(ctx context.Context, upstream string) error {
	configured := s.cfg.Shards()
	if len(s.cfg.Upstreams) == 0 && strings.TrimSpace(os.Getenv(config.Prefix+"UPSTREAM_URL")) == "" {
		configured = nil // the default says nothing of the gate
	}
	matches := func(l store.Listing) bool { return l.Shapes > 0 || len(s.others) == 1 }
	switch {
	case strings.Contains(upstream, "://"):
		u, err := config.ParseUpstream(upstream)
		if err != nil {
			return fmt.Errorf("--upstream %w", err)
		}
		configured = slices.DeleteFunc(configured, func(c config.Upstream) bool { return c.URL.String() != u.String() })
		matches = func(l store.Listing) bool { return slices.Contains(l.Addresses, u.String()) }
		if len(configured) == 0 && !slices.ContainsFunc(s.others, matches) {
			configured = []config.Upstream{{URL: u}}
		}
	case upstream != "":
		configured = slices.DeleteFunc(configured, func(c config.Upstream) bool { return !strings.EqualFold(c.Name, upstream) })
		matches = func(l store.Listing) bool { return strings.EqualFold(l.Name, upstream) }
	}
	if len(configured) > 1 {
		return fmt.Errorf("%sUPSTREAMS has several shards: choose one, as in --upstream %s", config.Prefix, configured[0].Name)
	}
	if len(configured) == 1 {
		name, url := configured[0].Name, configured[0].URL.String()
		s.shard = store.Listing{Shard: s.store.Shard(name, url), Name: name, URL: url}
		id, err := s.shard.Find(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", config.StateURLVar, err)
		}
		matches = func(l store.Listing) bool { return l.ID == id }
	}
	switch i := slices.IndexFunc(s.others, matches); {
	case i >= 0 && slices.ContainsFunc(s.others[i+1:], matches):
		return fmt.Errorf("the store holds the shapes of several upstreams: choose one with --upstream%s", s.describeOthers())
	case i >= 0:
		s.shard = s.others[i]
		s.others = slices.Delete(s.others, i, i+1)
	case s.shard.Shard == nil && upstream != "":
		return fmt.Errorf("neither the store nor %sUPSTREAMS has a shard named %.64q%s", config.Prefix, upstream, s.describeOthers())
	}
	return nil
}

// needShapes explains why the shard has no shapes, if it has none.
func (s *selection) needShapes() error {
	if s.shard.Shapes > 0 {
		return nil
	}
	text := "no shape is recorded"
	if s.shard.URL != "" {
		text += " for " + describeShard(s.shard)
	}
	switch others := s.describeOthers(); {
	case s.shard.Unrecorded != "":
		return fmt.Errorf("%s: its gate leaves out %s", text, s.shard.Unrecorded)
	case s.shard.ID != 0:
		return fmt.Errorf("%s: its gate needs %s=record or auto, and must have served a client within %sWARM_EXPIRY", text, config.WarmVar, config.Prefix)
	case others != "":
		return fmt.Errorf("%s: choose an upstream that the store knows with --upstream%s", text, others)
	}
	return fmt.Errorf("%s: check that %s names the store of a gate with %s=record or auto", text, config.StateURLVar, config.WarmVar)
}

// describeOthers returns a line for each of the other shards that has shapes.
func (s *selection) describeOthers() string {
	var b strings.Builder
	for _, l := range s.others {
		if l.Shapes > 0 {
			fmt.Fprintf(&b, "\n  %s has %s", describeShard(l), shapes(l.Shapes))
		}
	}
	return b.String()
}

func describeShard(l store.Listing) string {
	if l.Name == "" {
		return cmp.Or(l.URL, "the next gate to open the store")
	}
	return l.Name + " (" + l.URL + ")"
}
