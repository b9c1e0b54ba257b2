package collapse

// Stats is what a [Collapser] holds and has done. Shared and Hits together are the
// upstream requests that it has saved.
type Stats struct {
	// Followers counts the requests that are waiting for another's answer.
	Followers int
	// Shared counts the requests that have been given the answer to another one
	// that was in flight.
	Shared uint64
	// Hits counts the requests that have been given a kept answer.
	Hits uint64
	// Misses counts the polls and downloads that have been passed on.
	Misses uint64
	// SavedBytes counts the body bytes that were sent for Shared and Hits.
	SavedBytes uint64
	// Entries counts the answers that are kept.
	Entries int
	// Bytes is the memory that answers take now, whether kept or being read.
	Bytes int64
	// CacheSize is the bound on Bytes, and 0 if nothing is kept.
	CacheSize int64
	// Apart is the header that keeps the most polls apart now. It is zero if none does.
	Apart Apart
}

// Apart describes a request header that keeps polls from sharing an answer.
type Apart struct {
	// Header is its name. It is the client's text, of at most 64 bytes.
	Header string
	// Polls counts the upstream polls that differ in it from another for the same
	// URL.
	Polls int
	// Ignorable says that [Options.IgnoreHeaders] may name it: it is not known to
	// carry a credential, or to change the answer.
	Ignorable bool
}

// Stats returns the collapser's counters.
func (c *Collapser) Stats() Stats {
	stats := Stats{
		Shared: c.shared.Load(), Hits: c.hits.Load(), Misses: c.misses.Load(), SavedBytes: c.savedBytes.Load(),
		CacheSize: max(c.opts.CacheSize, 0),
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	stats.Followers, stats.Entries, stats.Bytes = int(c.followers.Load()), c.cache.entries.Len(), c.cache.used
	stats.Apart = c.mostApartLocked()
	return stats
}
