package protocol_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/gatekeeper/gatekeeper/protocol"
)

func TestTableName(t *testing.T) {
	for want, spellings := range map[string][]string{
		"public.todos":   {"todos", " Todos ", "PUBLIC.todos", `"todos"`, `"public"."todos"`},
		`public."Todos"`: {`"Todos"`, `public."Todos"`},
		`"a.b".c`:        {`"a.b".C`},
		`public."a.b"`:   {`"a.b"`},
		"public.Éa":      {"ÉA"},
		"":               {"", " "},
	} {
		for _, typed := range spellings {
			if got := protocol.TableName(typed); got != want {
				t.Errorf("TableName(%q) = %q, want %q", typed, got, want)
			}
		}
	}
}

// Settings are spelled when they are read, and again when they are put in force.
func FuzzTableNameIsStable(f *testing.F) {
	f.Add(`"My.Schema".Todos`)
	f.Add(`"a""b"`)
	f.Fuzz(func(t *testing.T, typed string) {
		if !utf8.ValidString(typed) || strings.Count(typed, `"`)%2 == 1 {
			return
		}
		if once := protocol.TableName(typed); protocol.TableName(once) != once {
			t.Errorf("%q is spelled %q, and then %q", typed, once, protocol.TableName(once))
		}
	})
}
