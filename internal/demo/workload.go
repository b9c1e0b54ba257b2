package demo

import (
	"fmt"
	"net/http"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// ClientHeader is the header in which each client sends its user's name, as an
// authenticating proxy would.
const ClientHeader = "X-User-Id"

// teamSize is how many clients share a team's shape. Every third client is in a team.
const teamSize = 20

// tables are those of a small issue tracker, each as often as it is popular.
var tables = []string{
	"issues", "comments", "notifications", "issues", "labels", "comments", "history", "issues", "notifications",
	"members", "comments", "issues", "drafts", "notifications", "history", "comments", "issues",
}

// costs says how many times the mean a snapshot of each table takes. Any other
// table's takes the mean.
var costs = map[string]float64{
	"issues": 0.6, "comments": 1, "notifications": 0.2, "labels": 0.1, "members": 0.1, "drafts": 0.2, "history": 4.5,
}

// shapeOf returns the shape that a client follows.
func shapeOf(client int) sim.Shape {
	if client%3 == 2 {
		return sim.Shape{Table: "issues", Where: fmt.Sprint("team_id = ", client/3/teamSize)}
	}
	return sim.Shape{Table: tables[client%len(tables)], Where: fmt.Sprint("user_id = ", client)}
}

func headerOf(client int) http.Header {
	return http.Header{ClientHeader: {fmt.Sprint("user", client)}}
}

func (o Options) snapshotOf(shape sim.Shape) sim.Snapshot {
	d := o.Snapshot
	if cost, ok := costs[shape.Table]; ok {
		d = time.Duration(cost * float64(d))
	}
	return sim.Snapshot{Time: d, Subset: d / 2}
}

// work returns how many shapes the clients follow, and the least time in which
// the database can create them all.
func (o Options) work() (shapes int, floor time.Duration) {
	seen := make(map[sim.Shape]bool)
	for client := range o.Clients {
		if shape := shapeOf(client); !seen[shape] {
			seen[shape] = true
			floor += o.snapshotOf(shape).Time / poolSize
		}
	}
	return len(seen), floor
}
