package sim

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// params is a query as Plug reads it: only & separates, and the last duplicate
// wins.
type params map[string]string

func parseQuery(raw string) params {
	p := make(params)
	for pair := range strings.SplitSeq(raw, "&") {
		key, value, _ := strings.Cut(pair, "=")
		p[unescape(key)] = unescape(value)
	}
	return p
}

func unescape(s string) string {
	if decoded, err := url.QueryUnescape(s); err == nil {
		return decoded
	}
	return s
}

// mergeBody lays a POST's JSON over the query. Fields that belong to a subset
// are filed as such.
func (p params) mergeBody(body io.Reader) error {
	var fields map[string]json.RawMessage
	if err := json.NewDecoder(io.LimitReader(body, 1<<20)).Decode(&fields); err != nil && err != io.EOF {
		return err
	}
	for key, raw := range fields {
		value := string(raw)
		_ = json.Unmarshal(raw, &value) // anything but a string stays JSON
		switch key {
		case "where", "params", "limit", "offset", "order_by", "where_expr", "order_by_expr":
			key = "subset__" + key
		}
		p[key] = value
	}
	return nil
}

func (p params) flag(key string) bool {
	value, ok := p[key]
	return ok && value != "false"
}

func (p params) sse() bool { return p.flag("live_sse") || p.flag("experimental_live_sse") }

func (p params) definition() definition {
	table := p["table"]
	if !strings.Contains(table, `"`) {
		table = strings.ToLower(table)
	}
	columns := strings.Split(p["columns"], ",")
	if p["columns"] == "" {
		columns = strings.Split("?,"+p["queryable_columns"], ",")
	}
	slices.Sort(columns)
	def := definition{
		Shape:       Shape{Table: strings.TrimPrefix(table, "public."), Where: strings.TrimSpace(p["where"])},
		fullReplica: p["replica"] == "full",
		changesOnly: p["log"] == "changes_only",
	}
	if p["columns"] != "" || p["queryable_columns"] != "" {
		def.columns = strings.Join(columns, ",")
	}
	for _, key := range slices.Sorted(maps.Keys(p)) {
		if strings.HasPrefix(key, "params[") {
			def.params += key + strconv.Quote(p[key])
		}
	}
	return def
}

// A request is a valid request for a shape.
type request struct {
	def               definition
	handle, offset    string
	lsn               int // the first number of the offset
	live, sse, subset bool
}

func (r request) fromStart() bool { return r.offset == "-1" }
func (r request) fromNow() bool   { return r.offset == "now" }

// withinSnapshot reports whether the request asks for a later chunk of the snapshot.
func (r request) withinSnapshot() bool { return r.lsn == 0 && r.offset != "0_inf" }

// invalid names the field that makes a request a 400.
type invalid struct{ field, problem string }

// validate checks the parameters in Electric's order.
func (p params) validate(method string) (request, *invalid) {
	r := request{
		def:    p.definition(),
		handle: p["handle"],
		offset: p["offset"],
		live:   p.flag("live"),
		sse:    p.sse(),
		subset: method == http.MethodPost,
	}
	for key := range p {
		r.subset = r.subset || strings.HasPrefix(key, "subset__") || strings.HasPrefix(key, "subset[")
	}
	if r.offset == "-1_0" {
		r.offset = "-1"
	}
	fresh := r.fromStart() || r.fromNow()
	lsn, wellFormed := parseOffset(r.offset)
	r.lsn = lsn

	switch {
	case !slices.Contains([]string{"", "default", "full"}, p["replica"]):
		return r, &invalid{"replica", "is invalid"}
	case !slices.Contains([]string{"", "full", "changes_only"}, p["log"]):
		return r, &invalid{"log", "is invalid"}
	case r.offset == "":
		return r, &invalid{"offset", "can't be blank"}
	case !fresh && !wellFormed:
		return r, &invalid{"offset", "has invalid format"}
	case !fresh && r.handle == "":
		return r, &invalid{"handle", "can't be blank when offset != -1"}
	case fresh && r.live:
		return r, &invalid{"live", "can't be true when offset is -1 or now"}
	case r.sse && !r.live:
		return r, &invalid{"live_sse", "can't be true unless live is also true"}
	case r.def.Table == "":
		return r, &invalid{"table", "can't be blank"}
	case p["subset__limit"]+p["subset__offset"] != "" && p["subset__order_by"] == "":
		return r, &invalid{"subset", "order_by is required when limit or offset is present"}
	}
	return r, nil
}

// parseOffset reads N_N or N_inf, and returns the first number.
func parseOffset(offset string) (int, bool) {
	tx, op, _ := strings.Cut(offset, "_")
	n, txErr := strconv.ParseUint(tx, 10, 31)
	_, opErr := strconv.ParseUint(op, 10, 64)
	return int(n), txErr == nil && (opErr == nil || op == "inf")
}

// route returns the path as Plug matches it: empty segments are dropped, and the
// rest are decoded one by one.
func route(u *url.URL) string {
	var path strings.Builder
	for segment := range strings.SplitSeq(u.EscapedPath(), "/") {
		if decoded, err := url.PathUnescape(segment); err == nil && decoded != "" {
			path.WriteString("/" + url.PathEscape(decoded))
		}
	}
	return path.String()
}
