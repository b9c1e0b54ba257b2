package upstream

// Succeed continues the count of another instance's epochs, whose place u takes.
func (u *Upstream) Succeed(other State) {
	u.mu.Lock()
	defer u.mu.Unlock()
	s := u.State()
	s.Epoch, s.EpochCause, s.EpochStarted = other.Epoch, other.EpochCause, other.EpochStarted
	u.state.Store(&s)
}
