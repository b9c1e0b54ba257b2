package warm

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"

	"github.com/gatekeeper/gatekeeper/internal/store"
)

// checkWitnesses asks the target for the handles of its witnesses, and begins a
// new run if they show that it has lost its shapes.
//
// Neither an outage nor an epoch shows that. Electric keeps its shapes across a
// restart with its disk, and the loss of one table's shapes starts an epoch too.
func (w *Warmer) checkWitnesses(ctx context.Context) (lost bool, err error) {
	witnesses, err := w.opts.Store.Witnesses(ctx, w.opts.Target)
	if err != nil {
		return false, err
	}
	answers := make([]*answer, len(witnesses))
	var asking sync.WaitGroup
	for i, witness := range witnesses {
		asking.Go(func() { answers[i] = w.get(ctx, w.opts.Upstream, witness.Definition, url.Values{"offset": {"now"}}) })
	}
	asking.Wait()

	var current []store.Witness
	for i, a := range answers {
		err = a.err()
		switch f, _ := errors.AsType[*failure](err); {
		case err == nil:
			current = append(current, store.Witness{Definition: witnesses[i].Definition, Handle: a.handle()})
		case f == nil:
			return false, err
		case f.permanent:
			current = append(current, store.Witness{Definition: witnesses[i].Definition})
		}
	}
	if len(current) > 0 {
		return w.opts.Store.Compare(ctx, w.opts.Target, current)
	}
	if err != nil {
		return false, fmt.Errorf("ask whether the target has kept its shapes: %w", err)
	}
	return false, nil
}
