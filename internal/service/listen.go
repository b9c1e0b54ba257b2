package service

import (
	"fmt"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gatekeeper/gatekeeper/internal/config"
	"github.com/gatekeeper/gatekeeper/internal/edge"
)

// listen binds the clients' address and the admin address.
func (s *Service) listen() (front, back *edge.Server, err error) {
	cfg := s.cfg
	opts := edge.Options{
		Addr:           string(cfg.ListenAddr),
		Listen:         s.opts.Listen,
		Logger:         s.logger,
		Budget:         s.descriptors,
		MaxConnections: s.connectionLimit(),
		MaxRefused:     s.descriptors.RefusedConnections(),
		MaxHeaderSize:  int(cfg.MaxHeaderSize),
		MaxBodySize:    int64(cfg.MaxBodySize),
		HeaderTimeout:  cfg.HeaderTimeout,
		IdleTimeout:    cfg.IdleTimeout,
		StallTimeout:   cfg.StallTimeout,
		BodyTimeout:    cfg.BodyTimeout,
		MinBodyRate:    int64(cfg.MinBodyRate),
	}
	if cfg.TLSCertFile != "" {
		if opts.Certificate, err = edge.LoadCertificate(cfg.TLSCertFile, cfg.TLSKeyFile, s.logger); err != nil {
			return nil, nil, fmt.Errorf("%sTLS_CERT_FILE and %[1]sTLS_KEY_FILE must be a certificate and its key, in PEM: %w", config.Prefix, err)
		}
	}
	if front, err = edge.Listen(opts); err != nil {
		return nil, nil, fmt.Errorf("%sLISTEN_ADDR must be a free address of this host: %w", config.Prefix, err)
	}

	// The admin address has limits of its own, so that no setting meant for
	// clients can lock the operator out.
	back, err = edge.Listen(edge.Options{
		Addr:           string(cfg.AdminAddr),
		Listen:         s.opts.Listen,
		Logger:         s.logger,
		MaxConnections: s.descriptors.AdminConnections(),
		MaxRefused:     s.descriptors.RefusedConnections(),
		MaxHeaderSize:  64 << 10,
		MaxBodySize:    1 << 20,
		HeaderTimeout:  10 * time.Second,
		IdleTimeout:    2 * time.Minute,
		StallTimeout:   30 * time.Second,
		BodyTimeout:    10 * time.Second,
		MinBodyRate:    512,
	})
	if err != nil {
		front.Close()
		return nil, nil, fmt.Errorf("%sADMIN_ADDR must be a free address of this host: %w", config.Prefix, err)
	}
	s.instrumentListener(front, opts.MaxConnections)
	return front, back, nil
}

// connectionLimit returns MAX_CONNECTIONS, or fewer if the process may not open
// that many files, and then warns.
func (s *Service) connectionLimit() int {
	permits := (s.cfg.InitialLimit + s.cfg.ExistingLimit + s.cfg.SubsetLimit) * len(s.shards)
	files := s.descriptors.Files()
	limit, needed := s.descriptors.Fit(s.cfg.MaxConnections, permits)
	if files < needed {
		s.logger.Warn("the limit on open files is too low for the settings; raise it (ulimit -n, LimitNOFILE) or lower GATEKEEPER_MAX_CONNECTIONS",
			"file_limit", files, "files_needed", needed, "connection_limit", limit)
	}
	return limit
}

func (s *Service) instrumentListener(front *edge.Server, limit int) {
	s.registry.MustRegister(
		prometheus.NewGaugeFunc(
			prometheus.GaugeOpts{Name: "gatekeeper_connections", Help: "Open client connections."},
			func() float64 { return float64(front.Connections()) }),
		prometheus.NewGaugeFunc(
			prometheus.GaugeOpts{Name: "gatekeeper_connection_limit", Help: "Most client connections that may be open."},
			func() float64 { return float64(limit) }),
		prometheus.NewCounterFunc(
			prometheus.CounterOpts{Name: "gatekeeper_connections_refused_total", Help: "Client connections refused for being over the limit."},
			func() float64 { return float64(front.Refused()) }),
	)
}

func profiler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	return mux
}
