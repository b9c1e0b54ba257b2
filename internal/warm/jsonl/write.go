package jsonl

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"net/url"
	"strings"
	"time"
)

// Write writes one line.
func Write(w io.Writer, line Line) error {
	text, err := encode(line, parameters(line.Definition))
	if back, _ := parse(text); back.Definition != line.Definition { // A mistake leaves it empty.
		text, err = encode(line, []field{{name: queryField, text: line.Definition}})
	}
	if err == nil {
		_, err = w.Write(append(text, '\n'))
	}
	return err
}

// A field is a string, or else an object of strings.
type field struct {
	name, text string
	members    map[string]string
}

// parameters returns a definition's fields, with the table first. They may not
// read back as the same.
func parameters(definition string) []field {
	fields := []field{{name: "table"}}
	for p := range strings.SplitSeq(definition, "&") {
		name, value, _ := strings.Cut(p, "=")
		name, _ = url.QueryUnescape(name) // A definition's escapes are whole.
		value, _ = url.QueryUnescape(value)
		root, member, nested := strings.Cut(strings.TrimSuffix(name, "]"), "[")
		switch last := fields[len(fields)-1]; {
		case name == "table":
			fields[0].text = value
		case !nested:
			fields = append(fields, field{name: name, text: value})
		case last.name == root && last.members != nil:
			last.members[member] = value
		default:
			fields = append(fields, field{name: root, members: map[string]string{member: value}})
		}
	}
	return fields
}

func encode(line Line, fields []field) ([]byte, error) {
	var o objectWriter
	if line.Key != "" {
		add(&o, keyField, line.Key)
	}
	for _, f := range fields {
		if f.members != nil {
			add(&o, f.name, f.members)
		} else {
			add(&o, f.name, f.text)
		}
	}
	if !line.LastUsed.IsZero() {
		add(&o, lastUsedField, line.LastUsed.UTC().Format(time.RFC3339Nano))
	}
	if line.Usage > 0 {
		add(&o, usageField, math.Round(line.Usage*1000)/1000)
	}
	return append(o.text.Bytes(), '}'), o.err
}

// An objectWriter keeps fields in their order, and a where clause's < and > as
// they are, neither of which json.Marshal does for a map.
type objectWriter struct {
	text bytes.Buffer
	err  error
}

func add[T string | float64 | map[string]string](o *objectWriter, name string, value T) {
	separator := byte(',')
	if o.text.Len() == 0 {
		separator = '{'
	}
	put(o, separator, name)
	put(o, ':', value)
}

func put[T string | float64 | map[string]string](o *objectWriter, separator byte, value T) {
	o.text.WriteByte(separator)
	e := json.NewEncoder(&o.text)
	e.SetEscapeHTML(false)
	if err := e.Encode(value); err != nil {
		o.err = err
		return
	}
	o.text.Truncate(o.text.Len() - len("\n"))
}
