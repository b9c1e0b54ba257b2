package admission

import "time"

const (
	// meterMemory is roughly how many samples a meter remembers.
	meterMemory = 32
	// assumedHold stands in until the first permit has been measured.
	assumedHold = 250 * time.Millisecond
)

// A meter measures the rate of service by Little's law: how many were served at
// once, over how long each took. Unlike a count per second, that is right from
// the first sample, and also when demand was too low to fill the bucket.
type meter struct {
	among, seconds float64 // sums in which older samples fade
}

func (m *meter) add(p *Permit, now time.Time) {
	const keep = 1 - 1.0/meterMemory
	m.among = m.among*keep + float64(p.among)
	m.seconds = m.seconds*keep + max(now.Sub(p.granted), time.Microsecond).Seconds()
}

// rate returns permits a second. Without samples it guesses from the capacity.
func (m *meter) rate(capacity int) float64 {
	if m.seconds == 0 {
		return float64(capacity) / assumedHold.Seconds()
	}
	return m.among / m.seconds
}
