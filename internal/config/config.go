// Package config reads the settings of the gatekeeper command from the
// environment.
//
// The tags on Config are the one description of every setting: parsing, error
// messages, --help, the start-up log line and docs/settings.md all come from
// them. No message quotes a value, because any value may be a credential that
// was put into the wrong variable.
package config

import (
	"log/slog"
	"net/netip"
	"net/url"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/route"
)

// Prefix starts the name of every setting.
const Prefix = "GATEKEEPER_"

// These are the names of the settings that both the service and the commands mention.
const (
	StateURLVar = Prefix + "STATE_URL"
	WarmVar     = Prefix + "WARM"
)

// The values of Config.Protocol.
const (
	ProtocolElectric       = "electric"
	ProtocolDurableStreams = "durable-streams"
	ProtocolGeneric        = "generic"
)

// The values of Config.Warm.
const (
	WarmOff    = "off"
	WarmRecord = "record"
	WarmAuto   = "auto"
)

// Config holds every setting. Beside env and envDefault, a field's tags are
// help, min (the least value allowed), oneof (the values allowed) and section,
// which starts a group of settings.
type Config struct {
	UpstreamURL    *url.URL   `section:"Upstream" env:"UPSTREAM_URL" envDefault:"http://127.0.0.1:3000" help:"The service to protect: http or https, with an optional base path."`
	Upstreams      Upstreams  `env:"UPSTREAMS" help:"Several services, called shards, in place of UPSTREAM_URL: eu=http://eu:3000,us=http://us:3000. Each has limits of its own."`
	RouteBy        route.Rule `env:"ROUTE_BY" help:"What chooses among UPSTREAMS: header:NAME, param:NAME, host, or shape for a hash of the shape."`
	UpstreamCAFile string     `env:"UPSTREAM_CA_FILE" help:"PEM file of the authorities to trust for an https upstream, in place of the system's."`
	Protocol       string     `env:"PROTOCOL" envDefault:"electric" oneof:"electric,durable-streams,generic" help:"The API that the upstream speaks."`
	HealthPath     HealthPath `env:"HEALTH_PATH" help:"Where the upstream's health is asked, in place of the protocol's own path. off asks nowhere."`
	KeyHeaders     []string   `env:"KEY_HEADERS" help:"Request headers that decide which resource is meant."`
	IgnoreParams   []string   `env:"IGNORE_PARAMS" help:"Query parameters that do not decide which resource is meant, such as cursors. For the generic protocol."`

	InitialLimit    int           `section:"Admission" env:"INITIAL_LIMIT" envDefault:"300" min:"1" help:"Permits for requests that create a shape."`
	InitialLimitMin int           `env:"INITIAL_LIMIT_MIN" envDefault:"16" min:"1" help:"Floor of the adaptive limit on creations. A floor above INITIAL_LIMIT counts as that limit."`
	InitialTarget   time.Duration `env:"INITIAL_TARGET" envDefault:"2s" min:"1ms" help:"The longest queue that the adaptive limit lets creations build in the upstream."`
	ExistingLimit   int           `env:"EXISTING_LIMIT" envDefault:"10000" min:"1" help:"Permits for reads, polls and streams of shapes that exist."`
	SubsetLimit     int           `env:"SUBSET_LIMIT" envDefault:"64" min:"1" help:"Permits for subset requests, which query the database every time."`
	MaxWait         time.Duration `env:"MAX_WAIT" envDefault:"40s" min:"0s" help:"How long a request may wait for a permit. 0s refuses at once. Electric's client resends a poll after 45s."`
	MaxWaiters      int           `env:"MAX_WAITERS" envDefault:"20000" min:"1" help:"How many requests may wait."`
	ResponseTimeout time.Duration `env:"RESPONSE_TIMEOUT" envDefault:"120s" min:"1ms" help:"How long to wait for the upstream's headers, from the end of the request body. Keep it above the upstream's long poll."`
	StallTimeout    time.Duration `env:"STALL_TIMEOUT" envDefault:"30s" min:"1ms" help:"A client that accepts no byte for this long is cut."`
	DryRun          bool          `env:"DRY_RUN" envDefault:"false" help:"Classify and count, but never wait, probe, collapse or refuse."`

	PriorityHeader  string                        `section:"Order" env:"PRIORITY_HEADER" help:"Header in which a trusted proxy gives a request's priority: high, normal or low."`
	TablePriorities map[string]admission.Priority `env:"TABLE_PRIORITIES" help:"The priorities of tables, such as todos=high,audit=low. PRIORITY_HEADER wins."`
	TableLimits     map[string]int                `env:"TABLE_LIMITS" help:"How many snapshots of a table may run at once, such as events=4."`

	Collapse      bool     `section:"Sharing" env:"COLLAPSE" envDefault:"true" help:"Let identical polls and downloads share one upstream request, and keep answers in the cache."`
	MaxFollowers  int      `env:"MAX_FOLLOWERS" envDefault:"100000" min:"1" help:"How many requests may wait on shared ones."`
	IgnoreHeaders []string `env:"IGNORE_HEADERS" help:"More request headers that may differ between clients who share an answer. X-Debug-* names all that begin so."`
	CacheSize     Size     `env:"CACHE_SIZE" envDefault:"256MiB" min:"0B" help:"Memory for kept answers, divided equally among the shards. 0 keeps nothing. The default is at most an eighth of the memory limit."`

	ClientHeader          string         `section:"Clients" env:"CLIENT_HEADER" help:"Header in which a trusted proxy names the user. Without it, a client is its address."`
	TrustedProxies        []netip.Prefix `env:"TRUSTED_PROXIES" help:"Addresses and networks whose X-Forwarded-For, CLIENT_HEADER, PRIORITY_HEADER and routing header are believed."`
	QuarantineBurst       int            `env:"QUARANTINE_BURST" envDefault:"0" min:"0" help:"Failed creations of one shape that a client may cause before it is refused. 0 is off; 2 is advised."`
	QuarantineRefillEvery time.Duration  `env:"QUARANTINE_REFILL_EVERY" envDefault:"12h" min:"1ms" help:"How often a quarantined client gets one more try."`
	QuarantineCapacity    int            `env:"QUARANTINE_CAPACITY" envDefault:"32768" min:"1" help:"How many pairs of shape and client are tracked."`
	QuarantineExempt      []string       `env:"QUARANTINE_EXEMPT" help:"Addresses, networks and CLIENT_HEADER values that neither quarantine nor NEW_SHAPE_BURST applies to."`
	NewShapeBurst         int            `env:"NEW_SHAPE_BURST" envDefault:"0" min:"0" help:"New shapes that one client may create at once. 0 is no limit."`
	NewShapeRefillEvery   time.Duration  `env:"NEW_SHAPE_REFILL_EVERY" envDefault:"1s" min:"1ms" help:"How often a client that has used that burst may create one more."`

	ListenAddr     Address       `section:"Listener" env:"LISTEN_ADDR" envDefault:"127.0.0.1:8080" help:"Where clients connect."`
	TLSCertFile    string        `env:"TLS_CERT_FILE" help:"PEM file of the certificate chain. Turns TLS on, and is read again when it changes."`
	TLSKeyFile     string        `env:"TLS_KEY_FILE" help:"PEM file of the certificate's private key."`
	MaxConnections int           `env:"MAX_CONNECTIONS" envDefault:"200000" min:"1" help:"How many client connections may be open."`
	MaxHeaderSize  Size          `env:"MAX_HEADER_SIZE" envDefault:"64KiB" min:"1KiB" help:"Largest request line and headers."`
	HeaderTimeout  time.Duration `env:"HEADER_TIMEOUT" envDefault:"10s" min:"1ms" help:"How long a client may take over a TLS handshake, or over a request's headers."`
	MaxBodySize    Size          `env:"MAX_BODY_SIZE" envDefault:"64MiB" min:"1B" help:"Largest request body."`
	BodyTimeout    time.Duration `env:"BODY_TIMEOUT" envDefault:"30s" min:"1ms" help:"How long a request body may pause, or lag behind MIN_BODY_RATE. The default is 5m for other protocols than electric."`
	MinBodyRate    Size          `env:"MIN_BODY_RATE" envDefault:"512B" min:"0B" help:"Bytes a second that a request body must keep up. With 0, only pauses count. The default is 0 for other protocols than electric."`
	IdleTimeout    time.Duration `env:"IDLE_TIMEOUT" envDefault:"120s" min:"1ms" help:"How long a connection may stay open with no request. Keep it above your load balancer's."`
	ShutdownDelay  time.Duration `env:"SHUTDOWN_DELAY" envDefault:"5s" min:"0s" help:"How long to serve on after SIGTERM, while /readyz fails. SIGINT skips it."`
	ShutdownGrace  time.Duration `env:"SHUTDOWN_GRACE" envDefault:"20s" min:"0s" help:"How long admitted requests then have to finish."`

	StateURL      StateURL      `section:"Warming and fleet" env:"STATE_URL" help:"sqlite:FILE or a postgres:// URL, for recorded shapes, the warm queue and the fleet's leases."`
	Warm          string        `env:"WARM" envDefault:"off" oneof:"off,record,auto" help:"Whether to record the shapes in use, and with auto to create them again when the upstream has lost them."`
	WarmSecret    Secret        `env:"WARM_SECRET" help:"The upstream's secret, for warming requests."`
	WarmCapacity  int           `env:"WARM_CAPACITY" envDefault:"1000000" min:"1" help:"How many shapes are remembered. The least recently used go first."`
	WarmExpiry    time.Duration `env:"WARM_EXPIRY" envDefault:"168h" min:"1s" help:"How long a shape is remembered after its last use."`
	WarmRetention time.Duration `env:"WARM_RETENTION" envDefault:"24h" min:"1s" help:"How long finished warming jobs are kept."`
	Fleet         string        `env:"FLEET" help:"A name. Replicas with the same name and STATE_URL share their limits."`

	AdminAddr  Address    `section:"Admin and logs" env:"ADMIN_ADDR" envDefault:"127.0.0.1:8081" help:"Where the dashboard, the admin API, metrics and health checks are served."`
	AdminToken Secret     `env:"ADMIN_TOKEN" help:"Bearer token for the admin API. Required unless ADMIN_ADDR is on loopback."`
	AdminHosts []string   `env:"ADMIN_HOSTS" help:"Host names, beside localhost and IP addresses, under which the admin API may be reached."`
	AdminPprof bool       `env:"ADMIN_PPROF" envDefault:"false" help:"Serve Go's profiles at /debug/pprof/ on the admin address, guarded like the admin API."`
	LogLevel   slog.Level `env:"LOG_LEVEL" envDefault:"info" oneof:"debug,info,warn,error" help:"The least level that is logged."`
	LogFormat  string     `env:"LOG_FORMAT" envDefault:"text" oneof:"text,json" help:"The format of the log, which goes to standard error."`
	AccessLog  bool       `env:"ACCESS_LOG" envDefault:"false" help:"Log one line for each request, without its query."`

	given map[string]bool // the names of the settings that were not left to their defaults
}

// Shards returns the upstreams in the order given. That of UPSTREAM_URL has no name.
func (c Config) Shards() []Upstream {
	if c.Upstreams == nil {
		return []Upstream{{URL: c.UpstreamURL}}
	}
	return c.Upstreams
}

// FitMemory returns c with its defaults lowered to suit a memory limit, which is
// in bytes, or 0 for none.
func (c Config) FitMemory(limit int64) Config {
	if limit > 0 && !c.given["CACHE_SIZE"] {
		c.CacheSize = min(c.CacheSize, Size(limit/8))
	}
	return c
}
