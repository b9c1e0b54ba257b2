package service

import "slices"

// closers ends what a value has started, the last first.
type closers struct{ stops []func() }

func (c *closers) onClose(stop func()) { c.stops = append(c.stops, stop) }

// build takes each step in turn. If one fails, it ends what the others began.
func (c *closers) build(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			c.close()
			return err
		}
	}
	return nil
}

func (c *closers) close() {
	for _, stop := range slices.Backward(c.stops) {
		stop()
	}
	c.stops = nil
}
