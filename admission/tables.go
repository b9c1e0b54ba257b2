package admission

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// maxTableSettings bounds each map of [Tables].
const maxTableSettings = 1000

// Tables holds the settings that name tables. The zero value has none.
type Tables struct {
	// Priorities gives the priority of a table's requests. The default is Normal.
	Priorities map[string]Priority
	// Limits bounds the creations of a table that run at once, each until its
	// snapshot ends. A table that is not listed has no limit of its own.
	Limits map[string]int
}

// Clone returns a copy that shares no map with t.
func (t Tables) Clone() Tables {
	return Tables{Priorities: maps.Clone(t.Priorities), Limits: maps.Clone(t.Limits)}
}

// Validate reports every entry that is out of bounds.
func (t Tables) Validate() error {
	return errors.Join(
		validateEach("priority", t.Priorities, Low, High, "high, normal or low"),
		validateEach("limit", t.Limits, 1, maxCount, fmt.Sprintf("from 1 to %d", maxCount)),
	)
}

func validateEach[V Priority | int](setting string, values map[string]V, least, most V, allowed string) error {
	if len(values) > maxTableSettings {
		return fmt.Errorf("%d tables have a %s: at most %d may", len(values), setting, maxTableSettings)
	}
	var errs []error
	for _, table := range slices.Sorted(maps.Keys(values)) {
		switch v := values[table]; {
		case strings.TrimSpace(table) == "":
			errs = append(errs, fmt.Errorf("a table's %s has no table name", setting))
		case v < least || v > most:
			errs = append(errs, fmt.Errorf("%s of table %q is %d: must be %s", setting, table, v, allowed))
		}
	}
	return errors.Join(errs...)
}
