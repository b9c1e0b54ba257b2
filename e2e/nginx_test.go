package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// cachingNginx starts nginx in front of upstream, and returns a user of it.
func cachingNginx(t *testing.T, upstream string) *user {
	dir := startNginx(t, "unix:socket", "proxy_pass "+upstream+"; proxy_http_version 1.0; proxy_cache all;")
	u := newUser(t, "http://nginx", "")
	u.client.Transport.(*http.Transport).DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(dir, "socket"))
	}
	gatetest.Eventually(t, func() error { return u.request(t.Context(), http.MethodGet, "/", nil).err })
	return u
}

// bareNginx starts nginx in front of upstream with nothing but proxy_pass, and
// returns its URL.
func bareNginx(t *testing.T, upstream string) string {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, free.Close())
	startNginx(t, free.Addr().String(), "proxy_pass "+upstream+";")
	u := newUser(t, "http://"+free.Addr().String(), "")
	gatetest.Eventually(t, func() error { return u.request(t.Context(), http.MethodGet, "/", nil).err })
	return u.url
}

// startNginx runs nginx with one location until the test ends, and returns its working
// directory. It does not wait until nginx listens.
func startNginx(t *testing.T, listen, location string) (dir string) {
	nginx := gatetest.Program(t, "nginx", "Debian's package nginx")
	dir, err := os.MkdirTemp("", "nginx") // the path of a socket must be short
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	must(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, `
		daemon off; master_process off; pid nginx.pid; error_log stderr crit; events {}
		http {
			access_log off; proxy_cache_path cache keys_zone=all:1m;
			client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
			server { listen %s; location / { %s } }
		}`, listen, location), 0o600))
	cmd := exec.CommandContext(t.Context(), nginx, "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	cmd.Dir, cmd.Stderr = dir, t.Output()
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // It was killed.
	return dir
}
