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
// No clock decides whether a kept answer is still good. It is given only while the
// upstream is seen to serve the same incarnation of the resource to the same
// credentials, and only if it leaves the client no further behind than a live one.
//
// # Parts
//
// A resource is what the gate gives a key, such as a shape. An audience is the
// requests for it that are identical but for their position in its log. A flight is
// one upstream request and its followers. An answer is a response in memory, which
// any number of readers send on, each at its client's pace. The cache counts the
// memory of all answers, and keeps some. One mutex guards all of these, and is not
// held while bytes are copied.
package collapse
