// Package sim is a model of the Electric sync service and of its TypeScript
// client, for tests, benchmarks and the demo. docs/simulator.md lists what it
// models and what it assumes.
//
// [Electric] is the service, as an [http.Handler]. It waits only on timers and
// channels, so it also runs in a testing/synctest bubble:
//
//	electric := sim.New(sim.Options{Snapshot: sim.Snapshot{Time: time.Second}})
//	defer electric.Stop()
//	client := http.Client{Transport: sim.Transport(gate.Handler(electric))}
//	client.Get("http://sim/v1/shape?table=todos&offset=-1")
//
// [Listen] puts it on a loopback port, [Serve] a round trip away or on an in-memory
// [Network], and [Balancer] behind a load balancer. [Electric.Sibling] and
// [Electric.Successor] start a second instance on the same [Database].
// An [Authorizer] checks tokens before it, and [Electric.Strike] spoils one request.
// A [Crowd] follows shapes and retries as the real client does:
//
//	server, err := sim.Listen(electric)
//	defer server.Close()
//	crowd := sim.NewCrowd(sim.CrowdOptions{URL: server.URL}, electric.Seed(sim.Tables(400)...))
//	defer crowd.Close()
//	electric.Await(ctx, func(s sim.Stats) bool { return s.Parked == 400 })
//	crowd.Mark()
//	server.Restart(time.Second, sim.StorageLost)
//	crowd.Await(ctx, func(s sim.CrowdStats) bool { return s.Recovered == 400 })
//	fmt.Println(electric.Stats().Failed, crowd.Stats().Errors)
//
// Every table exists unless [Snapshot.Reject] says otherwise. Methods that take
// a table act on every shape of that table. All types are safe for concurrent
// use.
package sim
