package quarantine

// A reservation is a creation's claim on one token, until its outcome is known.
type reservation struct {
	limiter  *limiter
	account  account
	taken    bool
	onCredit bool
}

// reserve reports whether a may go ahead. On credit its token is taken only
// afterwards, if the outcome costs one. That is for shapes that the upstream
// rejects: many requests of one client then go at once, and are likely free.
func (l *limiter) reserve(a account, onCredit bool) (r reservation, ok bool) {
	r = reservation{limiter: l, account: a, onCredit: onCredit}
	if onCredit {
		ok = l.allows(a)
	} else {
		r.taken, ok = l.take(a)
	}
	if !ok {
		l.refused.Add(1)
	}
	return r, ok
}

func (r reservation) settle(spent bool) {
	if spent && r.onCredit {
		r.taken, _ = r.limiter.take(r.account)
	}
	if r.taken {
		r.limiter.settle(r.account, spent)
	}
}
