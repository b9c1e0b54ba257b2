package protocol

import (
	"bytes"
	"strings"
)

// TableName returns one spelling for all the ways to write a table's name to
// Electric: with its schema, and with quotes only where they matter. Todos,
// public.todos and "todos" are all public.todos, and "Todos" is public."Todos".
func TableName(typed string) string {
	if typed = strings.TrimSpace(typed); typed == "" {
		return ""
	}
	quoted := false
	for i := range len(typed) {
		if quoted = quoted != (typed[i] == '"'); typed[i] == '.' && !quoted {
			return identifier(typed[:i]) + "." + identifier(typed[i+1:])
		}
	}
	return "public." + identifier(typed)
}

// identifier folds a name as PostgreSQL does, which lowers only ASCII letters.
func identifier(typed string) string {
	if len(typed) < 2 || typed[0] != '"' || typed[len(typed)-1] != '"' {
		return strings.Map(lowerASCII, typed)
	}
	name := typed[1 : len(typed)-1]
	if name == "" || strings.ContainsAny(name, `". `) || strings.TrimSpace(name) != name || strings.Map(lowerASCII, name) != name {
		return typed
	}
	return name
}

func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r + 'a' - 'A'
	}
	return r
}

// hasSubquery reports whether a parenthesis opens with SELECT. One in a string
// counts too, which only puts the shape among the wrong neighbors.
func hasSubquery(where []byte) bool {
	const keyword = "select"
	for found := true; found; {
		_, where, found = bytes.Cut(where, []byte("("))
		where = bytes.TrimLeft(where, " \t\r\n")
		if len(where) > len(keyword) && bytes.EqualFold(where[:len(keyword)], []byte(keyword)) &&
			strings.IndexByte(" \t\r\n\"(*", where[len(keyword)]) >= 0 {
			return true
		}
	}
	return false
}
