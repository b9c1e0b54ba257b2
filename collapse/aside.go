package collapse

import "net/http"

// crowd is from how many followers on their stacks are worth saving.
const crowd = 2000

// aside calls work, and in a crowd of HTTP/2 requests does so on another goroutine.
//
// Each of those has a goroutine that starts with a stack of 4 KiB. Hashing a request
// would double it for as long as the request then waits, which is a quarter of all the
// memory that a follower takes.
func (c *Collapser) aside(r *http.Request, work func()) {
	if r.ProtoMajor < 2 || c.followers.Load() < crowd {
		work()
		return
	}
	done := make(chan func(), 1) // with what the request's goroutine is to do next
	go func() {
		defer func() {
			p := recover() // of the host's own protocol, which the server must catch
			done <- func() {
				if p != nil {
					panic(p)
				}
			}
		}()
		work()
	}()
	(<-done)()
}
