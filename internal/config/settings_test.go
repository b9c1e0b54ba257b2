package config

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the tables in docs/settings.md")

func TestSettingsPageMatchesTheStruct(t *testing.T) {
	const file = "../../docs/settings.md"
	page, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	generated := regexp.MustCompile(`(?s)<!-- begin tables.*?-->\n(.*)<!-- end tables -->`).FindSubmatchIndex(page)
	if generated == nil {
		t.Fatalf("%s has lost the comments around its tables", file)
	}
	want := string(page[:generated[2]]) + tables() + string(page[generated[3]:])
	if *update {
		if err := os.WriteFile(file, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if string(page) != want {
		t.Errorf("%s is out of date; run go test ./internal/config -update", file)
	}
}

func tables() string {
	var b strings.Builder
	for _, s := range settings() {
		if section := s.Tag.Get("section"); section != "" {
			fmt.Fprintf(&b, "\n## %s\n\n| Setting | Default | Meaning |\n|---|---|---|\n", section)
		}
		value := "none"
		if text := s.Tag.Get("envDefault"); text != "" {
			value = "`" + text + "`"
		}
		help := regexp.MustCompile(`\b[A-Z]+(_[A-Z]+)+\b`).ReplaceAllString(s.help(), "`$0`")
		fmt.Fprintf(&b, "| `%s` | %s | %s |\n", Prefix+s.name(), value, help)
	}
	return b.String() + "\n"
}

func TestHelpListsEverySettingWithItsDefault(t *testing.T) {
	var help strings.Builder
	WriteHelp(&help)
	for _, s := range settings() {
		want := fmt.Sprintf("%s%s=%s\n      %s", Prefix, s.name(), s.Tag.Get("envDefault"), s.Tag.Get("help"))
		if s.Tag.Get("help") == "" || !strings.Contains(help.String(), want) {
			t.Errorf("the help does not explain %s", s.name())
		}
	}
}
