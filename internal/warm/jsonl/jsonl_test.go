package jsonl

import (
	"bytes"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// readAll reads a byte at a time, so that every line ending is split.
func readAll(text string) (lines []Line, err error) {
	err = Read(iotest.OneByteReader(strings.NewReader(text)), func(line Line) error {
		lines = append(lines, line)
		return nil
	})
	return lines, err
}

func TestFileReadsAsPeopleSaveIt(t *testing.T) {
	const first, second = `{"table":"todos","where":"owner = 'Zoë'"}`, `{"table":"lists"}`
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(first + "\r\n" + second + "\r\n")
		return text
	}
	want := []Line{{Definition: "table=todos&where=owner+%3D+%27Zo%C3%AB%27"}, {Definition: "table=lists"}}
	for name, text := range map[string]string{
		"no last newline":   first + "\n" + second,
		"CRLF":              first + "\r\n" + second + "\r\n",
		"CR":                first + "\r" + second + "\r",
		"byte-order mark":   "\uFEFF" + first + "\n" + second + "\n",
		"two files joined":  "\uFEFF" + first + "\r\n\uFEFF" + second + "\r\n",
		"empty lines":       "\n \t\r\n  " + first + " \n\n" + second + "\n\n",
		"UTF-16":            utf16(unicode.LittleEndian),
		"big-endian UTF-16": utf16(unicode.BigEndian),
	} {
		if got, err := readAll(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v, want %v", name, got, err, want)
		}
	}
}

func TestFieldsAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		`{" Table ":"t","where":null}`:                                                         "table=t",
		`{"table":"t","params":["a&b",12345678901234567890,true]}`:                             "params%5B1%5D=a%26b&params%5B2%5D=12345678901234567890&params%5B3%5D=true&table=t",
		`{"table":"t","params":{"10":"b","2":"a"}}`:                                            "params%5B2%5D=a&params%5B10%5D=b&table=t",
		`{"table":"t","columns":["id","createdAt"]}`:                                           "columns=id%2C%22createdAt%22&table=t",
		`{"table":"t","source_id":"eu","experimental_compaction":true}`:                        "experimental_compaction=true&source_id=eu&table=t",
		`{"table":" t ","replica":"Full ","last_used":"2026-03-01 12:00:00.5+00","usage":"7"}`: "replica=full&table=t",
		`{"table":"t&secret=s"}`:                                                               "table=t%26secret%3Ds",
		`{"query":"where=a&table=t&offset=-1&secret=hunter2","usage":10}`:                      "table=t&where=a",
	} {
		if got, err := readAll(text); err != nil || got[0].Definition != want {
			t.Errorf("%s: got %v, %v, want %s", text, got, err, want)
		}
	}
}

func TestMistakeIsNamedByItsLineAndQuotesNoValue(t *testing.T) {
	for text, want := range map[string]string{
		`{"table":"hunter2"`:                    "bad JSON at byte 18",
		`{"table":"t"},`:                        "one whole object",
		`{"table":"t"}{"table":"hunter2"}`:      "one whole object",
		`[{"table":"hunter2"}]`:                 "must be one object",
		`{"where":"hunter2"}`:                   `needs a "table"`,
		`{"table":" "}`:                         `needs a "table"`,
		`{"table":"t","secret":"hunter2"}`:      `"secret" is not a field`,
		`{"table":"t","TABLE":"hunter2"}`:       `"table" comes twice`,
		`{"table":["hunter2"]}`:                 `"table" must be a string`,
		`{"table":"t","params":"hunter2"}`:      `"params" must be a list`,
		`{"table":"t","params":[null]}`:         `"params" number 1 must be a string`,
		`{"table":"t","columns":[1]}`:           `"columns" must be a string, or a list`,
		`{"table":"t","last_used":"1/2/2026"}`:  `"last_used" must be a time`,
		`{"table":"t","log":"hunter2"}`:         `"log" must be "full" or "changes_only"`,
		`{"table":"t","usage":-1}`:              `"usage" must be a number`,
		`{"table":"t","query":"table=hunter2"}`: "takes the place of all",
		"{\"table\":\"Zo\xeb hunter2\"}":        "not UTF-8",
	} {
		lines, err := readAll("{\"table\":\"a\"}\r\n\r\n" + text + "\r\n{\"table\":\"b\"}")
		if err == nil || len(lines) != 2 || !strings.HasPrefix(err.Error(), "line 3: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v beside %d shapes, want line 3 and %q", text, err, len(lines), want)
		}
	}
	ignore := func(Line) error { return nil }
	if err := Read(strings.NewReader("\n"+strings.Repeat("x", MaxLine+1)), ignore); err == nil || !strings.HasPrefix(err.Error(), "line 2: it is longer") {
		t.Errorf("a long line: got %v", err)
	}
	if err := Read(strings.NewReader(strings.Repeat("x\n", 100)), ignore); err == nil || strings.Count(err.Error(), "\n") != maxMistakes-1 {
		t.Errorf("got %v, want %d mistakes", err, maxMistakes)
	}
}

func TestWrittenLineIsPlain(t *testing.T) {
	var b bytes.Buffer
	line := Line{Definition: "params%5B1%5D=Zo%C3%AB&params%5B2%5D=7&table=todos&where=a+%3C+%242", LastUsed: time.UnixMilli(1500), Usage: 2.5}
	const want = `{"table":"todos","params":{"1":"Zoë","2":"7"},"where":"a < $2","last_used":"1970-01-01T00:00:01.5Z","usage":2.5}` + "\n"
	if err := Write(&b, line); err != nil || b.String() != want {
		t.Errorf("got %s, %v, want %s", &b, err, want)
	}
}

// Whatever a gate records is written so that it reads back the same.
func FuzzWrite(f *testing.F) {
	for _, query := range []string{"table=t&where=a&where=b", "table=%ff", "table=t&params[2]=a&params[1]=b", "table=t&params[]=%0d&where[a]=", "table=+"} {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query string) {
		definition, ok := protocol.ElectricDefinition(&http.Request{Method: http.MethodGet, URL: &url.URL{Path: "/v1/shape", RawQuery: query}})
		if ok {
			roundTrip(t, definition)
		}
	})
}

func FuzzRead(f *testing.F) {
	f.Add("\uFEFF{\"table\":\"t\",\"params\":[1,\"a\"],\"columns\":[\"A\"]}\r\n\r{\"query\":\"table=t\",\"key\":1,\"usage\":1e3}")
	f.Fuzz(func(t *testing.T, text string) {
		lines, err := readAll(text)
		if err != nil && !strings.HasPrefix(err.Error(), "line ") {
			t.Errorf("%v names no line", err)
		}
		for _, line := range lines {
			roundTrip(t, line.Definition)
		}
	})
}

func roundTrip(t *testing.T, definition string) {
	t.Helper()
	var b bytes.Buffer
	if err := Write(&b, Line{Definition: definition}); err != nil {
		t.Fatal(err)
	}
	if got, err := readAll(b.String()); err != nil || !slices.Equal(got, []Line{{Definition: definition}}) {
		t.Errorf("%s reads as %v, %v, want %q", &b, got, err, definition)
	}
}
