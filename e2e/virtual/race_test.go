//go:build race

package virtual

const detectsRaces = true
