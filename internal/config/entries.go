package config

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// maxEntries bounds a list of NAME=value entries.
const maxEntries = 1000

var errRepeated = errors.New("repeats a name")

// Between double quotes, a table's name may hold a comma or an equals sign.
var (
	entry      = regexp.MustCompile(`(?:"[^"]*"|[^,\n])+`)
	assignment = regexp.MustCompile(`^((?:"[^"]*"|[^=])+)=(.*)$`)
)

// An entryError tells which entry of a list is wrong, without quoting it.
type entryError struct {
	position int
	problem  error
}

func (e entryError) Error() string { return fmt.Sprintf("entry %d %v", e.position, e.problem) }

// detail returns what may be shown of a parser's error.
func detail(err error) string {
	if e, ok := errors.AsType[entryError](err); ok {
		return "; " + e.Error()
	}
	return ""
}

// eachEntry calls add for each NAME=value of a list. A name keeps its quotes,
// which for a table say that its case counts.
func eachEntry(list string, add func(name, value string) error) error {
	var position int
	for _, item := range entry.FindAllString(list, -1) {
		if item = unquote(item); item == "" {
			continue
		}
		position++
		var err error
		switch parts := assignment.FindStringSubmatch(item); {
		case position > maxEntries:
			err = errors.New("is one too many")
		case parts == nil:
			err = errors.New("is not of the form NAME=value")
		default:
			err = add(strings.TrimSpace(parts[1]), unquote(parts[2]))
		}
		if err != nil {
			return entryError{position, err}
		}
	}
	return nil
}

func parseTablePriorities(s string) (map[string]admission.Priority, error) {
	return parseTables(s, "high, normal or low", admission.ParsePriority)
}

func parseTableLimits(s string) (map[string]int, error) {
	return parseTables(s, "a whole number from 1", func(s string) (int, error) {
		n, err := strconv.ParseUint(s, 10, 31)
		if n == 0 {
			return 0, errInvalid
		}
		return int(n), err
	})
}

// tableName matches a table, with or without its schema, as SQL writes them.
var tableName = regexp.MustCompile(`^(?:(?:[\pL\pM_][\pL\pM\d_$]*|"(?:[^"]|"")+")\.)?(?:[\pL\pM_][\pL\pM\d_$]*|"(?:[^"]|"")+")$`)

// parseTables reads a value for each table. allowed describes the values.
func parseTables[V any](list, allowed string, parse func(string) (V, error)) (map[string]V, error) {
	tables := map[string]V{}
	return tables, eachEntry(list, func(name, text string) error {
		if !tableName.MatchString(name) {
			return errors.New(`needs a table such as todos, app.todos or "To-dos"`)
		}
		name = protocol.TableName(name)
		if _, seen := tables[name]; seen {
			return errRepeated
		}
		value, err := parse(text)
		if err != nil {
			return errors.New("needs " + allowed)
		}
		tables[name] = value
		return nil
	})
}
