package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
)

const maxBodyBytes = 4 << 10

// Problem is the body of every refusal, in the same form as the gate's own.
type Problem struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has left
}

func writeProblem(w http.ResponseWriter, status int, code, message string) {
	writeJSON(w, status, Problem{code, message})
}

func writeBadRequest(w http.ResponseWriter, err error) {
	writeProblem(w, http.StatusBadRequest, "bad_request", err.Error())
}

// patch serves a PATCH: it lays the fields of the request's body over the
// current settings, and applies the result as a whole or not at all.
func patch[T any](s *shard, w http.ResponseWriter, r *http.Request, action string, current func() T, apply func(T) error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err != nil {
		writeBadRequest(w, fmt.Errorf("read a body of at most %d bytes: %w", maxBodyBytes, err))
		return
	}

	s.patching.Lock()
	settings := current()
	if err = overlay(body, &settings); err == nil {
		err = apply(settings)
	}
	settings = current()
	s.patching.Unlock()

	if err != nil {
		writeBadRequest(w, err)
		return
	}
	s.logChange(r, action, slog.String("patch", string(body)))
	writeJSON(w, http.StatusOK, settings)
}

// overlay decodes a JSON object onto settings, a struct. It goes field by field,
// so that an error can name the field and what it takes.
func overlay[T any](body []byte, settings *T) error {
	var values map[string]json.RawMessage
	if err := json.Unmarshal(body, &values); err != nil || len(values) == 0 {
		return errors.New("the body must be a JSON object with the fields to change")
	}
	fields := make(map[string]reflect.Value)
	for field, value := range reflect.ValueOf(settings).Elem().Fields() {
		fields[field.Tag.Get("json")] = value
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		field, ok := fields[strings.ToLower(name)]
		if !ok {
			return fmt.Errorf("unknown field %q: use %s", name, strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		}
		if string(values[name]) != "null" && json.Unmarshal(values[name], field.Addr().Interface()) == nil {
			continue
		}
		return fmt.Errorf("%s must be %s", name, expected[field.Type()])
	}
	return nil
}

// expected tells what a setting of each type takes.
var expected = map[reflect.Type]string{
	reflect.TypeFor[int]():                         "a whole number",
	reflect.TypeFor[Duration]():                    `a duration, such as "20s" or "12h"`,
	reflect.TypeFor[ByTable[int]]():                "a whole number for each table that it names",
	reflect.TypeFor[ByTable[admission.Priority]](): "high, normal or low for each table that it names",
}

// queryInt reads an optional query parameter that must lie between 0 and most.
func queryInt(r *http.Request, name string, fallback, most int64) (int64, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 || n > most {
		return 0, fmt.Errorf("%s must be a whole number from 0 to %d", name, most)
	}
	return n, nil
}

// Duration is a setting that is written as in the environment: "20s".
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(string(text), " ", "")))
	*d = Duration(parsed)
	return err
}
