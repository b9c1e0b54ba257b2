package fleet

import (
	"context"
	"maps"
	"time"
)

// A Database is what the replicas of one fleet share. Each call is atomic, and
// a Read sees every write that has returned. A write that fails may yet take
// effect. A replica makes one call at a time.
type Database interface {
	Read(context.Context) (View, error)
	// Renew writes a replica's row, unless it has a higher sequence already.
	Renew(context.Context, Lease) error
	// Leave deletes a replica's row.
	Leave(ctx context.Context, id string) error
	// AnnounceEpoch moves View.Epoch forward to at, and never back.
	AnnounceEpoch(ctx context.Context, at time.Time) error
	// AnnounceLimits sets the named overrides, and removes the nil ones.
	AnnounceLimits(context.Context, map[string]*Override) error
}

// LostFor is how long a [View] lists a replica after its lease has run out.
const LostFor = 5 * time.Minute

// A View is the fleet at one instant. Its times are on the database's clock.
type View struct {
	Now time.Time
	// Epoch is when a replica last started an epoch of its own accord.
	Epoch time.Time
	// Limits are those that were changed live, by name.
	Limits   map[string]Override
	Replicas []Replica
}

// A Lease is a replica's row.
type Lease struct {
	ID string
	// Sequence rises with each write, so that one which was given up on cannot
	// arrive late and undo its successor.
	Sequence int64
	// For is how long the row counts, from when the database writes it.
	For time.Duration
	Shares
}

// A Replica is one gate of the fleet.
type Replica struct {
	ID string `json:"id"`
	// Self marks the replica that a [Status] comes from.
	Self bool `json:"self"`
	// Lost marks a replica whose lease has run out: it was killed, or is cut off
	// from the database.
	Lost bool `json:"lost"`
	Shares
}

// Shares are a replica's parts of the shared limits. Their JSON is stored, and
// read by other versions.
type Shares struct {
	Initial Share `json:"initial"`
	Subset  Share `json:"subset"`
	// Tables has an entry for each table that has a limit on the replica.
	Tables map[string]Share `json:"tables,omitempty"`
}

func (s Shares) equal(other Shares) bool {
	return s.Initial == other.Initial && s.Subset == other.Subset && maps.Equal(s.Tables, other.Tables)
}

// A Share is a replica's part of one limit.
type Share struct {
	// Held is what the others must leave to it: its share, or its permits in use
	// while those are more.
	Held int `json:"held"`
	// Demand is how many permits it could use, up to Total.
	Demand int `json:"demand"`
	// Total is the limit as this replica has it. The lowest counts.
	Total int `json:"total"`
	// Turn is its place in the line for permits that cannot be split evenly: the
	// time at which it last went to the back, in Unix microseconds.
	Turn int64 `json:"turn"`
}

// An Override is a setting that was changed live: a count, nanoseconds, or a
// priority. A table without a limit or a priority has 0. Its JSON
// is stored, and read by other versions.
type Override struct {
	Value int64 `json:"value"`
	// Setting is the configured value that it replaces.
	Setting int64 `json:"setting"`
}
