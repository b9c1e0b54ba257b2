// Package jsonl reads and writes recorded shapes as JSON Lines: one object on
// each line, whose fields are Electric's own parameters.
//
//	{"table":"todos","where":"owner = $1","params":{"1":"ann"},"last_used":"2026-03-01T12:00:00Z"}
//
// What is written reads back as the very same definition. No error quotes a
// value, since that may be personal, or a credential.
package jsonl

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// A Line is one shape.
type Line struct {
	// Definition is a query, as protocol.ElectricDefinition gives it.
	Definition string
	// Key is the short key by which logs show the shape. A line that has one is
	// from a listing: it names a shape, and its Definition has only the table.
	Key      string
	LastUsed time.Time // zero if it is not given
	Usage    float64
}

// The fields that are not parameters. A query stands for all parameters, where
// fields could not spell them: repeated ones, or bytes that are not text.
const (
	keyField      = "key"
	lastUsedField = "last_used"
	usageField    = "usage"
	queryField    = "query"
)

// decode reads one line's object.
func decode(text []byte) (line Line, err error) {
	fields, err := object(text)
	if err != nil {
		return Line{}, err
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		switch value := fields[name]; {
		case name == keyField:
			line.Key, err = scalar(value)
		case name == lastUsedField:
			line.LastUsed, err = instant(value)
		case name == usageField:
			line.Usage, err = usage(value)
		case name == queryField || slices.Contains(protocol.ElectricParameters(), name):
			var more []string
			more, err = parameter(name, value)
			pairs = append(pairs, more...)
		default:
			err = fmt.Errorf("is not a field; there are %s, %s and %s", strings.Join(protocol.ElectricParameters(), ", "), lastUsedField, usageField)
		}
		if err != nil {
			return Line{}, fmt.Errorf("%.40q %w", name, err)
		}
	}
	if fields[queryField] != nil && len(pairs) > 1 {
		return Line{}, fmt.Errorf("%q takes the place of all parameters, so none may stand beside it", queryField)
	}
	request := &http.Request{Method: http.MethodGet, URL: &url.URL{Path: "/v1/shape", RawQuery: strings.Join(pairs, "&")}}
	var ok bool
	if line.Definition, ok = protocol.ElectricDefinition(request); !ok {
		return Line{}, errors.New(`a shape needs a "table", and must not be a subset`)
	}
	return line, nil
}

// instant reads RFC 3339, also as psql and date print it.
func instant(value json.RawMessage) (time.Time, error) {
	text, _ := scalar(value) // Anything else is no time either.
	text = strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
		if t, err := time.Parse("2006-01-02T15:04:05"+zone, text); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New(`must be a time with its zone, such as "2026-03-01T12:00:00Z"`)
}

// maxUsage keeps sums of usage finite. A million clients take 30 years to reach it.
const maxUsage = 1e15

func usage(value json.RawMessage) (float64, error) {
	var number json.Number // which may be quoted
	if json.Unmarshal(value, &number) == nil {
		if seconds, err := number.Float64(); err == nil && 0 <= seconds && seconds <= maxUsage {
			return seconds, nil
		}
	}
	return 0, errors.New("must be a number of seconds")
}

// object returns an object's fields that are not null, by names in lower case.
// Unlike json.Unmarshal, it refuses a name that comes twice.
func object(text []byte) (map[string]json.RawMessage, error) {
	if err := json.Unmarshal(text, new(json.RawMessage)); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf(`bad JSON at byte %d: each line must be one whole object, such as {"table":"todos"}`, syntax.Offset)
		}
		return nil, err
	}
	d := json.NewDecoder(bytes.NewReader(text))
	if open, err := d.Token(); err != nil || open != json.Delim('{') {
		return nil, errors.New(`each line must be one object, such as {"table":"todos"}`)
	}
	fields := make(map[string]json.RawMessage)
	for d.More() {
		var value json.RawMessage
		token, err := d.Token()
		if err = cmp.Or(err, d.Decode(&value)); err != nil {
			return nil, err
		}
		name := strings.ToLower(strings.TrimSpace(fmt.Sprint(token)))
		if fields[name] != nil {
			return nil, fmt.Errorf("%.40q comes twice", name)
		}
		if string(value) != "null" {
			fields[name] = value
		}
	}
	return fields, nil
}

// parameter returns the pairs of a query for one field.
func parameter(name string, value json.RawMessage) (pairs []string, err error) {
	text, err := scalar(value)
	switch {
	case name == "params":
		return params(value)
	case name == queryField:
		return []string{text}, err
	case name == "table":
		text = strings.TrimSpace(text)
	case name == "replica":
		text, err = keyword(text, "default", "full")
	case name == "log":
		text, err = keyword(text, "full", "changes_only")
	case strings.HasSuffix(name, "columns") && value[0] == '[':
		text, err = columns(value)
	}
	return []string{pair(name, text)}, err
}

func keyword(text, one, other string) (string, error) {
	if text = strings.ToLower(strings.TrimSpace(text)); text != one && text != other {
		return "", fmt.Errorf("must be %q or %q", one, other)
	}
	return text, nil
}

// params takes a list or an object, as Electric's client does.
func params(value json.RawMessage) (pairs []string, err error) {
	var (
		list     []json.RawMessage
		byNumber map[int]json.RawMessage
	)
	if json.Unmarshal(value, &byNumber) != nil {
		if json.Unmarshal(value, &list) != nil {
			return nil, errors.New(`must be a list, or an object such as {"1":"first"}`)
		}
		byNumber = make(map[int]json.RawMessage)
		for i, item := range list {
			byNumber[i+1] = item
		}
	}
	for _, n := range slices.Sorted(maps.Keys(byNumber)) {
		text, err := scalar(byNumber[n])
		if err != nil {
			return nil, fmt.Errorf("number %d %w", n, err)
		}
		pairs = append(pairs, pair("params["+strconv.Itoa(n)+"]", text))
	}
	return pairs, nil
}

var plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// columns joins a list of exact names, and quotes those that Electric would fold
// or split.
func columns(value json.RawMessage) (string, error) {
	var names []string
	if json.Unmarshal(value, &names) != nil {
		return "", errors.New("must be a string, or a list of strings")
	}
	for i, name := range names {
		if !plainName.MatchString(name) {
			names[i] = `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
		}
	}
	return strings.Join(names, ","), nil
}

// scalar returns a string's text, and a number or a boolean as it was written.
func scalar(value json.RawMessage) (text string, err error) {
	switch value[0] {
	case '"':
		err = json.Unmarshal(value, &text)
		return text, err
	case '{', '[', 'n':
		return "", errors.New("must be a string")
	}
	return string(value), nil
}

func pair(name, value string) string { return url.QueryEscape(name) + "=" + url.QueryEscape(value) }
