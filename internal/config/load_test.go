package config

import (
	"bytes"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// load reads NAME=value pairs that lack the prefix.
func load(pairs ...string) (Config, []string, error) {
	var environ []string
	for _, pair := range pairs {
		environ = append(environ, Prefix+pair)
	}
	return Load(environ)
}

func logged(c Config) map[string]string {
	values := map[string]string{}
	for _, attr := range c.Attrs() {
		values[attr.Key] = attr.Value.String()
	}
	return values
}

func TestDefaultsAreTheContract(t *testing.T) {
	cfg, warnings, err := Load(nil)
	if err != nil || warnings != nil {
		t.Fatalf("got %v and warnings %q, want neither", err, warnings)
	}
	got := logged(cfg)
	for name, want := range map[string]string{
		"upstream_url": "http://127.0.0.1:3000", "listen_addr": "127.0.0.1:8080", "admin_addr": "127.0.0.1:8081",
		"protocol": "electric", "initial_limit": "300", "initial_limit_min": "16", "initial_target": "2s",
		"existing_limit": "10000", "subset_limit": "64", "max_wait": "40s", "max_waiters": "20000",
		"response_timeout": "2m0s", "stall_timeout": "30s", "collapse": "true", "max_followers": "100000",
		"dry_run": "false", "quarantine_burst": "0", "quarantine_refill_every": "12h0m0s", "quarantine_capacity": "32768",
		"warm": "off", "shutdown_delay": "5s", "shutdown_grace": "20s", "admin_pprof": "false", "admin_token": "",
	} {
		if got[name] != want {
			t.Errorf("%s = %q, want %q", name, got[name], want)
		}
	}
}

func TestValuesWorkAsPeopleTypeThem(t *testing.T) {
	for pair, want := range map[string]string{
		"UPSTREAM_URL= HTTP://Electric:3000/ ":           "http://electric:3000",
		`UPSTREAM_URL="https://sync.example/Base%2Fx//"`: "https://sync.example/Base%2Fx",
		"PROTOCOL=Durable_Streams":                       "durable-streams",
		"INITIAL_LIMIT=' 50 '":                           "50",
		"INITIAL_LIMIT=":                                 "300",
		"INITIAL_LIMIT=  ":                               "300",
		"INITIAL_LIMIT_MIN=5000":                         "300",
		"MAX_WAIT=0":                                     "0s",
		"MAX_WAIT=30 S\r":                                "30s",
		"COLLAPSE=Off":                                   "false",
		"DRY_RUN=YES":                                    "true",
		"LOG_LEVEL=Warn":                                 "WARN",
		"LOG_FORMAT=JSON":                                "json",
		`KEY_HEADERS="X-Tenant", "x-user",`:              "[X-Tenant x-user]",
		"TRUSTED_PROXIES=10.1.2.3/8, ::1 ::ffff:192.0.2.1, ": "[10.0.0.0/8 ::1/128 192.0.2.1/32]",
		"LISTEN_ADDR=LOCALHOST:9000/":                        "localhost:9000",
		"LISTEN_ADDR=:0":                                     ":0",
		"ADMIN_ADDR=[::1]:9001":                              "[::1]:9001",
		"MAX_BODY_SIZE=2 mib":                                "2.0 MiB",
		"STATE_URL=SQLite:/var/Gate.db":                      "sqlite:/var/Gate.db",
		"HEALTH_PATH= /Healthz/ ":                            "/Healthz/",
		"HEALTH_PATH=OFF":                                    "off",
		"HEALTH_PATH=false":                                  "off",
		"CACHE_SIZE=0":                                       "0 B",
		"CACHE_SIZE=1 Gi":                                    "1.0 GiB",
		"IGNORE_HEADERS=X-Debug, cf-worker":                  "[X-Debug cf-worker]",
		"UPSTREAMS=\"EU = HTTP://Electric:3000/,\"":          "eu=http://electric:3000",
		"TABLE_LIMITS=events = 4,\n app.audit='1'":           "map[app.audit:1 public.events:4]",
		`TABLE_LIMITS="a,b=c"=1,"d=2"`:                       "map[public.a,b=c:1 public.d:2]",
		"TABLE_PRIORITIES=todos=HIGH, größe=low,":            "map[public.größe:low public.todos:high]",
	} {
		cfg, warnings, err := load(pair)
		if err != nil || warnings != nil {
			t.Errorf("%q gave %v and warnings %q, want neither", pair, err, warnings)
			continue
		}
		name, _, _ := strings.Cut(pair, "=")
		if got := logged(cfg)[strings.ToLower(name)]; got != want {
			t.Errorf("%q gave %q, want %q", pair, got, want)
		}
	}
}

func TestBadSettingsNameTheVariableAndWhatIsAllowed(t *testing.T) {
	const postgres = "STATE_URL=postgres://db/gate"
	for _, c := range []struct{ pairs, want string }{
		{"INITIAL_LIMIT=0", "INITIAL_LIMIT must be a whole number from 1"},
		{"EXISTING_LIMIT=10,000", "EXISTING_LIMIT must be a whole number"},
		{"MAX_WAITERS=99999999999", "MAX_WAITERS must be a whole number"},
		{"QUARANTINE_BURST=-1", "QUARANTINE_BURST must be a whole number from 0"},
		{"MAX_WAIT=20", "MAX_WAIT must be a duration with its unit"},
		{"MAX_WAIT=-1s", "MAX_WAIT must be a duration"},
		{"RESPONSE_TIMEOUT=0s", "RESPONSE_TIMEOUT must be a duration"},
		{"WARM_EXPIRY=7d", "WARM_EXPIRY must be a duration with its unit (ms, s, m or h)"},
		{"COLLAPSE=maybe", "COLLAPSE must be true or false"},
		{"PROTOCOL=grpc|IGNORE_PARAMS=a", "PROTOCOL must be electric, durable-streams or generic"},
		{"LOG_LEVEL=info+2", "LOG_LEVEL must be debug, info, warn or error"},
		{"WARM=true", "WARM must be off, record or auto"},
		{"MAX_HEADER_SIZE=64", "MAX_HEADER_SIZE must be a size"},
		{"LISTEN_ADDR=8080", "LISTEN_ADDR must be a host and a port"},
		{"LISTEN_ADDR=http://localhost:8080", "LISTEN_ADDR must be a host and a port"},
		{"ADMIN_ADDR=:70000", "ADMIN_ADDR must be a host and a port"},
		{"UPSTREAM_URL=electric:3000", "UPSTREAM_URL must be an http:// or https:// URL"},
		{"UPSTREAM_URL=http://electric:70000", "UPSTREAM_URL must be an http://"},
		{"UPSTREAM_URL=http://electric/v1/shape/", "UPSTREAM_URL must be Electric's base URL"},
		{"TRUSTED_PROXIES=lb.example|CLIENT_HEADER=X-User", "TRUSTED_PROXIES must be addresses or networks"},
		{"STATE_URL=gate.db|WARM=auto|FLEET=a", "STATE_URL must be sqlite:FILE or a postgres:// URL"},
		{"STATE_URL=sqlite://", "STATE_URL must be sqlite:FILE"},
		{"KEY_HEADERS=X-A X-B", "KEY_HEADERS must be header names"},
		{"PROTOCOL=generic|IGNORE_PARAMS=a&b", "IGNORE_PARAMS must be parameter names"},
		{"ADMIN_HOSTS=https://gate.example", "ADMIN_HOSTS must be host names"},
		{"ADMIN_TOKEN=Bearer abc", "ADMIN_TOKEN must be printable ASCII"},
		{"HEALTH_PATH=healthz", "HEALTH_PATH must be off, or a path such as /healthz"},
		{"HEALTH_PATH=http://electric/v1/health", "HEALTH_PATH must be off, or a path"},
		{"HEALTH_PATH=/health?secret=x", "HEALTH_PATH must be off, or a path"},
		{"CACHE_SIZE=10%", "CACHE_SIZE must be a size"},
		{"IGNORE_HEADERS=X-A X-B", "IGNORE_HEADERS must be header names"},
		{"IGNORE_HEADERS=X-Forwarded-User", "IGNORE_HEADERS must name no credential, identity"},
		{"IGNORE_HEADERS=*", "IGNORE_HEADERS must name no credential, identity"},
		{"IGNORE_HEADERS=X-A,cookie", "IGNORE_HEADERS must name no credential"},
		{"IGNORE_HEADERS=x-tenant|KEY_HEADERS=X-Tenant", "IGNORE_HEADERS must name none of GATEKEEPER_KEY_HEADERS"},
		{"TABLE_LIMITS=a=1,events:4", "TABLE_LIMITS must be tables with their limits, such as events=4,audit=1; entry 2 is not of the form"},
		{"TABLE_LIMITS=a=0", "TABLE_LIMITS must be tables with their limits, such as events=4,audit=1; entry 1 needs a whole number"},
		{"TABLE_LIMITS=to dos=2", "TABLE_LIMITS must be tables with their limits, such as events=4,audit=1; entry 1 needs a table"},
		{"TABLE_LIMITS=Todos=1,public.todos=2", "TABLE_LIMITS must be tables with their limits, such as events=4,audit=1; entry 2 repeats a name"},
		{"TABLE_LIMITS=a=1|PROTOCOL=generic", "TABLE_LIMITS needs GATEKEEPER_PROTOCOL=electric"},
		{"TABLE_PRIORITIES=a=urgent", "TABLE_PRIORITIES must be tables with their priorities, such as todos=high,audit=low; entry 1 needs high, normal or low"},
		{"PRIORITY_HEADER=X-Priority", "PRIORITY_HEADER needs GATEKEEPER_TRUSTED_PROXIES"},
		{"PRIORITY_HEADER=X-Priority: high|TRUSTED_PROXIES=::1", "PRIORITY_HEADER must be one header name"},

		{"ADMIN_ADDR=:8081", "ADMIN_TOKEN must be set"},
		{"ADMIN_ADDR=gate.example:8081", "ADMIN_TOKEN must be set"},
		{"ADMIN_ADDR=0.0.0.0:8081|ADMIN_TOKEN=\"\"", "ADMIN_TOKEN must be set"},
		{"LISTEN_ADDR=:8081", "ADMIN_ADDR must have another port"},
		{"UPSTREAM_URL=http://localhost:8080", "UPSTREAM_URL is gatekeeper's own address"},
		{"UPSTREAM_URL=http://127.0.0.1:8081", "UPSTREAM_URL is gatekeeper's own address"},
		{"LISTEN_ADDR=:3000", "UPSTREAM_URL is gatekeeper's own address"},
		{"LISTEN_ADDR=[::]:80|UPSTREAM_URL=http://[::1]", "UPSTREAM_URL is gatekeeper's own address"},
		{"CLIENT_HEADER=X-User", "CLIENT_HEADER needs GATEKEEPER_TRUSTED_PROXIES"},
		{"CLIENT_HEADER=authorization|TRUSTED_PROXIES=::1", "CLIENT_HEADER must name the user"},
		{"CLIENT_HEADER=X-API-Key|TRUSTED_PROXIES=::1", "CLIENT_HEADER must name the user"},
		{"CLIENT_HEADER=x-forwarded-for|TRUSTED_PROXIES=::1", "CLIENT_HEADER must be left unset"},
		{"CLIENT_HEADER=X-User:|TRUSTED_PROXIES=::1", "CLIENT_HEADER must be one header name"},
		{"IGNORE_PARAMS=cursor", "IGNORE_PARAMS needs GATEKEEPER_PROTOCOL=generic"},
		{"UPSTREAM_CA_FILE=ca.pem", "UPSTREAM_CA_FILE needs an https://"},
		{"TLS_CERT_FILE=cert.pem", "TLS_CERT_FILE needs GATEKEEPER_TLS_KEY_FILE"},
		{"TLS_KEY_FILE=key.pem", "TLS_KEY_FILE needs GATEKEEPER_TLS_CERT_FILE"},
		{"WARM=record", "WARM needs GATEKEEPER_STATE_URL"},
		{"WARM=record|PROTOCOL=generic|" + postgres, "WARM needs GATEKEEPER_PROTOCOL=electric"},
		{"WARM=auto|DRY_RUN=1|" + postgres, "WARM must be off or record"},
		{"FLEET=eu", "FLEET needs a postgres://"},
		{"FLEET=eu|STATE_URL=sqlite:gate.db", "FLEET needs a postgres://"},
	} {
		_, _, err := load(strings.Split(c.pairs, "|")...)
		if got := fmt.Sprint(err); !strings.HasPrefix(got, Prefix+c.want) || strings.Contains(got, "\n") {
			t.Errorf("%s gave %q, want the one error %q", c.pairs, got, Prefix+c.want)
		}
	}
}

func TestUpstreamMayNotBeThisHostUnderAnotherName(t *testing.T) {
	name, _ := os.Hostname()
	hosts := []string{name}
	addrs, _ := net.InterfaceAddrs()
	for _, addr := range addrs {
		host, _, _ := strings.Cut(addr.String(), "/")
		hosts = append(hosts, host)
	}
	for _, host := range hosts {
		if _, _, err := load("LISTEN_ADDR=:3000", "UPSTREAM_URL=http://"+net.JoinHostPort(host, "3000")); !strings.Contains(fmt.Sprint(err), "own address") {
			t.Errorf("an upstream at %s gave %v, want an error about a loop", host, err)
		}
	}
}

func TestSoundCombinationsStart(t *testing.T) {
	for _, pairs := range []string{
		"LISTEN_ADDR=127.0.0.1:0|ADMIN_ADDR=127.0.0.1:0",
		"LISTEN_ADDR=:3000|UPSTREAM_URL=http://electric:3000",
		"LISTEN_ADDR=127.0.0.2:3000",
		"ADMIN_ADDR=localhost:9000",
		"ADMIN_ADDR=:8081|ADMIN_TOKEN=abc\n",
		"CLIENT_HEADER=X-User-Id|TRUSTED_PROXIES=10.0.0.0/8",
		"FLEET=eu|WARM=Auto|STATE_URL=PostgreSQL://db/gate",
		"INITIAL_LIMIT=junk|INITIAL_LIMIT=5",
	} {
		if _, warnings, err := load(strings.Split(pairs, "|")...); err != nil || warnings != nil {
			t.Errorf("%s gave %v and warnings %q, want neither", pairs, err, warnings)
		}
	}
}

func TestAllMistakesAreReportedAtOnce(t *testing.T) {
	_, warnings, err := load("INITIAL_LIMIT=many", "MAX_WAIT=20", "ADMIN_ADDR=:9", "ADMIN_TOKN=x", "WARM=auto")
	if lines := strings.Split(fmt.Sprint(err), "\n"); len(lines) != 4 || len(warnings) != 1 {
		t.Errorf("got errors %q and warnings %q, want 4 and 1", lines, warnings)
	}
}

func TestNoMessageQuotesAValue(t *testing.T) {
	for _, s := range settings() {
		for _, value := range []string{"hunter2 x", "http://u:hunter2@h", "http://h?secret=hunter2", "mysql://u:hunter2@h/%zz", "-----BEGIN hunter2", "a=http://u:hunter2@h", "hunter2=x"} {
			_, warnings, err := load(s.name()+"="+value, s.name()+"X="+value)
			if said := fmt.Sprint(err, warnings); strings.Contains(said, "hunter2") {
				t.Errorf("%s=%s gave %s", s.name(), value, said)
			}
		}
	}
}

func TestSettingsInForceHoldNoCredential(t *testing.T) {
	cfg, _, err := load("ADMIN_TOKEN=hunter2", "WARM_SECRET=hunter2", "STATE_URL=postgres://u:hunter2/hunter2@db/gate?password=hunter2")
	if err != nil {
		t.Fatal(err)
	}
	var line bytes.Buffer
	slog.New(slog.NewJSONHandler(&line, nil)).LogAttrs(t.Context(), slog.LevelInfo, "started", cfg.Attrs()...)
	if strings.Contains(line.String(), "hunter2") {
		t.Errorf("a credential is in %s", &line)
	}
	for _, want := range []string{`"admin_token":"(set)"`, `"max_wait":"40s"`, `"initial_limit":300`} {
		if !strings.Contains(line.String(), want) {
			t.Errorf("%s is not in %s", want, &line)
		}
	}
}

func TestWarnings(t *testing.T) {
	for pair, want := range map[string]string{
		"GATEKEEPER_INITIAL_LIMT=5":            "did you mean GATEKEEPER_INITIAL_LIMIT?",
		"GATEKEEPER_UPSTREAM=http://e":         "did you mean GATEKEEPER_UPSTREAM_URL?",
		"GATEKEEPER_TOKEN=x":                   "did you mean GATEKEEPER_ADMIN_TOKEN?",
		"\ufeffGATEKEEPER_DRY_RUN=1":           "did you mean GATEKEEPER_DRY_RUN?",
		"GATEKEEPER_DRY_RUN =1":                "did you mean GATEKEEPER_DRY_RUN?",
		"GATEKEEPER_CACHE_SIZE=256":            "a number without a unit counts bytes",
		"gatekeeper_dry_run=1":                 "did you mean GATEKEEPER_DRY_RUN?",
		"GATEKEEPER_PORT=8080":                 "did you mean GATEKEEPER_LISTEN_ADDR?",
		"GATEKEEPER_ADMIN_PORT=8081":           "did you mean GATEKEEPER_ADMIN_ADDR?",
		"GATEKEEPER_RESPONSE_TIMEOUT=15s":      "quiet polls will end in 504",
		"GATEKEEPER_TRUSTED_PROXIES=0.0.0.0/0": "any client can pose as any other",
	} {
		if _, warnings, err := Load([]string{pair}); err != nil || len(warnings) != 1 || !strings.HasSuffix(warnings[0], want) {
			t.Errorf("%s gave %v and warnings %q, want one that ends %q", pair, err, warnings, want)
		}
	}
}

func TestDefaultCacheFitsTheMemoryLimit(t *testing.T) {
	for _, c := range []struct {
		size  string
		limit int64
		want  Size
	}{
		{"", 0, 256 << 20},
		{"", 8 << 30, 256 << 20},
		{"", 512 << 20, 64 << 20},
		{"256MiB", 512 << 20, 256 << 20},
	} {
		cfg, _, _ := load("CACHE_SIZE=" + c.size)
		if got := cfg.FitMemory(c.limit).CacheSize; got != c.want {
			t.Errorf("CACHE_SIZE=%s under a limit of %d gave %v, want %v", c.size, c.limit, got, c.want)
		}
	}
}

func TestOnlyElectricHurriesABodyByDefault(t *testing.T) {
	for pairs, want := range map[string]string{
		"PROTOCOL=electric":                                   "30s 512 B",
		"PROTOCOL=durable-streams":                            "5m0s 0 B",
		"PROTOCOL=generic|BODY_TIMEOUT=30s|MIN_BODY_RATE=512": "30s 512 B",
	} {
		cfg, _, _ := load(strings.Split(pairs, "|")...)
		if got := fmt.Sprint(cfg.BodyTimeout, " ", cfg.MinBodyRate); got != want {
			t.Errorf("%s gave %s, want %s", pairs, got, want)
		}
	}
}

func TestKubernetesServiceLinksAreIgnoredSilently(t *testing.T) {
	var pairs []string
	for _, service := range []string{"", "ADMIN_"} {
		for _, link := range []string{
			"PORT=tcp://10.0.0.11:8080", "SERVICE_HOST=10.0.0.11", "SERVICE_PORT=8080", "SERVICE_PORT_HTTP=8080",
			"PORT_8080_TCP=tcp://10.0.0.11:8080", "PORT_8080_TCP_PROTO=tcp", "PORT_8080_TCP_PORT=8080", "PORT_8080_TCP_ADDR=10.0.0.11",
		} {
			pairs = append(pairs, service+link)
		}
	}
	if _, warnings, err := load(pairs...); err != nil || warnings != nil {
		t.Errorf("got %v and warnings %q, want neither", err, warnings)
	}
}

// FuzzLoad gives any value to any setting. Load must not panic, and each line
// of its error must name a variable.
func FuzzLoad(f *testing.F) {
	for i, s := range settings() {
		f.Add(uint8(i), s.Tag.Get("envDefault"))
		f.Add(uint8(i), `"[::1%]:-, '`)
		f.Add(uint8(i), `a=http://a,"b"=4,header:c`)
	}
	f.Fuzz(func(t *testing.T, i uint8, value string) {
		all := settings()
		cfg, _, err := load(all[int(i)%len(all)].name() + "=" + value)
		if err == nil {
			cfg.Attrs()
			return
		}
		if slices.ContainsFunc(strings.Split(err.Error(), "\n"), func(line string) bool { return !strings.HasPrefix(line, Prefix) }) {
			t.Errorf("an error names no variable: %v", err)
		}
	})
}
