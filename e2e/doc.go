// Package e2e tests the gatekeeper binary as its users meet it: a process on
// real sockets, between real or simulated servers and clients. The tests assert
// counts and outcomes, never speed. docs/testing.md says what each suite needs.
package e2e
