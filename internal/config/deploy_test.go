package config

import (
	"os"
	"regexp"
	"testing"
)

func TestDeploymentFilesHoldSoundSettings(t *testing.T) {
	// NAME=value or NAME: value, where a value of Compose's may be ${VARIABLE:?text}.
	assignment := regexp.MustCompile(`\b(` + Prefix + `\w+)(?:=|: )(\$\{\w+|[^\s\x60]*)`)
	for _, file := range []string{
		"Dockerfile", "deploy/compose/compose.yaml", "deploy/kubernetes/kustomization.yaml", "deploy/systemd/gatekeeper.env",
		"docs/guide.md", "docs/shards.md",
	} {
		text, err := os.ReadFile("../../" + file)
		if err != nil {
			t.Fatal(err)
		}
		environ := []string{Prefix + "ADMIN_TOKEN=from-a-secret"}
		for _, match := range assignment.FindAllStringSubmatch(string(text), -1) {
			environ = append(environ, match[1]+"="+match[2])
		}
		if _, warnings, err := Load(environ); err != nil || warnings != nil || len(environ) < 3 {
			t.Errorf("%s sets %q, which gives %v and the warnings %q", file, environ[1:], err, warnings)
		}
	}
}
