// Package telemetry reports what a gate does, as Prometheus metrics and as
// slog records.
//
// Every series exists from the start, and no label holds client input, so the
// number of series is fixed. No record holds a credential or a query value: a
// shape appears as its table and the short form of its key.
//
// Counting a request costs a few atomic additions, with no allocation and no
// lock. Gauges are read from the gate when they are scraped.
package telemetry
