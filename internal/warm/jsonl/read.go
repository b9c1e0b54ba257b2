package jsonl

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxLine is the most bytes that a line may have.
	MaxLine = 1 << 20
	// maxMistakes is how many mistakes are reported before Read gives up.
	maxMistakes = 10
)

// Read calls f with the shape on each line that is not empty. The text is UTF-8,
// or whatever its byte-order mark says, and its lines may end in any usual way.
//
// Its error names the line of each mistake, and of each error from f. It reads
// on after a mistake, so a caller that wants all or nothing acts after the return.
func Read(r io.Reader, f func(Line) error) error {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	lines.Buffer(nil, MaxLine)
	lines.Split(anyLine)
	var (
		mistakes []error
		number   = 1
	)
	for ; len(mistakes) < maxMistakes && lines.Scan(); number++ {
		// Files that were joined have a byte-order mark in the middle.
		text := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF")))
		if len(text) == 0 {
			continue
		}
		line, err := parse(text)
		if err == nil {
			err = f(line)
		}
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("line %d: %w", number, err))
		}
	}
	err := lines.Err()
	if errors.Is(err, bufio.ErrTooLong) {
		err = fmt.Errorf("line %d: it is longer than %d bytes", number, MaxLine)
	}
	return errors.Join(append(mistakes, err)...)
}

// parse reads a line in which each byte that was not text has been replaced.
func parse(text []byte) (Line, error) {
	if bytes.ContainsRune(text, utf8.RuneError) || bytes.ContainsRune(text, 0) {
		return Line{}, errors.New("it is not UTF-8: save the file in that encoding")
	}
	return decode(text)
}

// anyLine is bufio.ScanLines, but a lone carriage return ends a line too.
func anyLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	switch end := bytes.IndexAny(data, "\r\n"); {
	case end < 0 || end == len(data)-1 || data[end] == '\n' || data[end+1] == '\n':
		return bufio.ScanLines(data, atEOF)
	default:
		return end + 1, data[:end], nil
	}
}
