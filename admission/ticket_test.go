package admission

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestPrioritiesAreReadAsPeopleTypeThem(t *testing.T) {
	var got []Priority
	if err := json.Unmarshal([]byte(`["high", " LOW ", "Normal"]`), &got); err != nil {
		t.Fatal(err)
	}
	if text, err := json.Marshal(got); err != nil || string(text) != `["high","low","normal"]` {
		t.Errorf("got %s, %v; want high, low and normal", text, err)
	}
	if _, err := ParsePriority("urgent"); !strings.Contains(fmt.Sprint(err), `"urgent": must be high, normal or low`) {
		t.Errorf("err = %v, want the value and the choices", err)
	}
}

func FuzzParsePriority(f *testing.F) {
	f.Add(" High")
	f.Add("")
	f.Fuzz(func(t *testing.T, s string) {
		if p, err := ParsePriority(s); (err == nil) != strings.EqualFold(strings.TrimSpace(s), p.String()) {
			t.Errorf("%q gave %v, %v", s, p, err)
		}
	})
}

func TestTablesNameEveryBadEntry(t *testing.T) {
	good := Tables{Priorities: map[string]Priority{"a": High}, Limits: map[string]int{"b": 1}}
	bad := good.Clone()
	bad.Priorities["a"], bad.Limits["b"], bad.Limits[" "] = 7, 0, 1
	if err := good.Validate(); err != nil {
		t.Errorf("err = %v, want none", err)
	}
	for _, want := range []string{`priority of table "a" is 7`, `limit of table "b" is 0`, "no table name"} {
		if err := bad.Validate(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("error %q lacks %q", err, want)
		}
	}
}
