package protocol

import (
	"iter"
	"strings"
)

// A param is one pair of a query, as it was sent.
type param struct {
	pair, name, value string
}

func paramOf(pair string) param {
	name, value, _ := strings.Cut(pair, "=")
	return param{pair, name, value}
}

// params reads a query as Electric does: only '&' separates, and nothing is an
// error. url.ParseQuery drops the pairs that hold a ';' or a malformed escape,
// which would give two shapes one key.
func params(rawQuery string) iter.Seq[param] {
	return func(yield func(param) bool) {
		for pair := range strings.SplitSeq(rawQuery, "&") {
			if pair != "" && !yield(paramOf(pair)) {
				return
			}
		}
	}
}

// paramsWith yields only the pairs that hold text as they were sent, and spends
// next to nothing on the others.
func paramsWith(rawQuery, text string) iter.Seq[param] {
	return func(yield func(param) bool) {
		for at := strings.Index(rawQuery, text); at >= 0; at = strings.Index(rawQuery, text) {
			var pair string
			pair, rawQuery, _ = strings.Cut(rawQuery[strings.LastIndexByte(rawQuery[:at], '&')+1:], "&")
			if !yield(paramOf(pair)) {
				return
			}
		}
	}
}

// filterQuery returns the pairs of a query whose decoded names satisfy keep, as
// they were sent.
func filterQuery(rawQuery string, keep func(name string) bool) []string {
	var pairs []string
	for p := range params(rawQuery) {
		if keep(decode(p.name)) {
			pairs = append(pairs, p.pair)
		}
	}
	return pairs
}

// decode decodes a name or value of a query.
func decode(s string) string {
	if strings.IndexByte(s, '%') < 0 && strings.IndexByte(s, '+') < 0 {
		return s
	}
	return string(appendDecoded(make([]byte, 0, 64), s, ' '))
}

// appendDecoded differs from url.QueryUnescape in that it does not allocate, and
// takes a malformed escape literally.
func appendDecoded(dst []byte, s string, plus byte) []byte {
	n := len(dst)
	dst = append(dst, s...) // decoding only ever shortens it
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c == '+' {
			c = plus
		} else if c == '%' && i+2 < len(s) {
			if hi, lo := unhex(s[i+1]), unhex(s[i+2]); hi|lo < 16 {
				c = hi<<4 | lo
				i += 2
			}
		}
		dst[n] = c
		n++
	}
	return dst[:n]
}

// unhex returns the value of a hexadecimal digit, and 16 for any other byte.
func unhex(c byte) byte {
	switch lower := c | 0x20; {
	case '0' <= c && c <= '9':
		return c - '0'
	case 'a' <= lower && lower <= 'f':
		return lower - 'a' + 10
	default:
		return 16
	}
}

// valueOf returns the decoded value of a parameter, of which the last duplicate wins.
func valueOf(rawQuery, name string) (value string) {
	for p := range params(rawQuery) {
		if decode(p.name) == name {
			value = p.value
		}
	}
	return decode(value)
}
