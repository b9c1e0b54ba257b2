// Package handover moves a gate's clients from one instance of its upstream to
// another, while both run.
//
// Electric's client gives up if it is sent back and forth between instances, and
// falls behind while a shape that it needs is being created. So a switch has one
// point of decision, the commit, and clients are touched only after it:
//
//	checking ─ warming ─┬─ moving ──┬─ draining ─ done
//	                 commit         │
//	                    └─ standby ─┘
//
// Warming creates each shape in use on the target, with the credentials of a
// request for it. Moving gives each warm shape its turn: its polls are called off
// and sent to the target, which answers 409. A target that shares the old
// instance's storage needs neither; it stands by until it has taken over. An API
// without handles goes from the commit straight to draining.
//
// One function, [situation.route], says where a request belongs. The gate asks it
// of each request that it is about to send, and a sweep asks it of each poll that
// is parked, and recalls those that are on the wrong instance. All else only
// changes the facts that it goes by.
//
// Credentials stay in memory, and only until their shape is warm.
package handover
