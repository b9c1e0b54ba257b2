package protocol

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
)

func definitionRequest(method, target string) *http.Request {
	path, query, _ := strings.Cut(target, "?")
	u, _ := url.ParseRequestURI(path)
	u.RawQuery = query
	return &http.Request{Method: method, URL: u}
}

func TestElectricDefinition(t *testing.T) {
	for _, tt := range []struct{ name, method, target, want string }{
		{"cursors go", "GET", "/v1/shape?offset=0_0&table=t&handle=1-2&live=true&cursor=7&cache-buster=x", "table=t"},
		{"credentials go", "GET", "/v1/shape?table=t&secret=s&api_secret=s&%73ecret=s", "table=t"},
		{"unknown parameters go", "GET", "/v1/shape?table=t&token=s&tables=s", "table=t"},
		{"all that defines stays", "HEAD", "/v1/shape?where=a%3D%241&params[1]=x&table=t&replica=full&log=changes_only&columns=a,b&queryable_columns=a",
			"columns=a%2Cb&log=changes_only&params%5B1%5D=x&queryable_columns=a&replica=full&table=t&where=a%3D%241"},
		{"so do the source and compaction", "GET", "/v1/shape?table=t&source_id=eu-1&experimental_compaction=true&secret=s",
			"experimental_compaction=true&source_id=eu-1&table=t"},
		{"one spelling", "GET", "//v1/%73hape/?wher%65=a%20b&table=%74", "table=t&where=a+b"},
		{"semicolons and bad escapes are data", "GET", "/v1/shape?table=t&where=a;b%zz\xff", "table=t&where=a%3Bb%25zz%FF"},
		{"duplicates keep their order", "GET", "/v1/shape?where=b&table=t&where=a", "table=t&where=b&where=a"},
		{"no table", "GET", "/v1/shape?offset=-1", ""},
		{"another path", "GET", "/tenants/token/v1/shape?table=t", ""},
		{"a subset", "GET", "/v1/shape?table=t&subset__where=a", ""},
		{"a body", "POST", "/v1/shape?table=t", ""},
		{"a deletion", "DELETE", "/v1/shape?table=t", ""},
	} {
		got, ok := ElectricDefinition(definitionRequest(tt.method, tt.target))
		if got != tt.want || ok != (tt.want != "") {
			t.Errorf("%s: got %q, %t, want %q", tt.name, got, ok, tt.want)
		}
	}
}

// A definition is its own definition, names its request's table, and gives no
// parameter a way to smuggle in another.
func FuzzElectricDefinition(f *testing.F) {
	f.Add("table=t&where=a%26secret%3Dx&params[1]=%zz;+&secret=s")
	f.Fuzz(func(t *testing.T, query string) {
		first := definitionRequest("GET", "/v1/shape?"+query)
		definition, ok := ElectricDefinition(first)
		if !ok {
			return
		}
		second := definitionRequest("GET", "/v1/shape?"+definition)
		if again, _ := ElectricDefinition(second); again != definition {
			t.Errorf("got %q from %q", again, definition)
		}
		if got, want := Electric().Identify(second).Name, Electric().Identify(first).Name; got != want {
			t.Errorf("got table %q, want %q", got, want)
		}
		if values, err := url.ParseQuery(definition); err != nil || values.Has("secret") {
			t.Errorf("%q reads as %v, %v", definition, values, err)
		}
	})
}
