package config

import "strings"

type priority string

func parsePriority(s string) (priority, error) {
	switch s = strings.ToLower(s); s {
	case "high", "normal", "low":
		return priority(s), nil
	}
	return "", errInvalid
}
