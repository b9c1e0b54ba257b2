// Package collapse gives one upstream answer to all the clients that ask for the
// same thing: to identical long polls, to identical downloads in flight, and from
// memory to those that come later.
//
// Mount it before the gate, so that they share one permit too:
//
//	router.Use(collapser.Handler, gate.Handler)
//
// Requests are identical if they agree in host, URL and headers, apart from what is
// known not to change the answer, such as cursors and tracing headers. Whatever
// decides the answer must therefore be in those, and not only in the request's
// context. The first request leads, and is served as usual. The others follow: they
// get its answer if that is public and sets no cookie, and otherwise send their own.
//
// Three rules keep one client's fault from becoming another's:
//
//   - A follower is sent nothing until the answer is whole, so it can always ask again.
//   - Nobody follows a request that has been silent for too long.
//   - A kept answer is given only if the upstream has shown within the last second that
//     it would give the same one, to the same credentials.
//
// # Parts
//
// An audience is the requests for one resource that are identical but for their
// position in its log. A flight is one upstream request and its followers. An answer
// is a whole response in memory. The cache counts the memory of all answers, and keeps
// some. One mutex guards all of these, and is not held while bytes are copied.
package collapse
