package cutover

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"net/url"

	"github.com/gatekeeper/gatekeeper/internal/store"
)

var errEnough = errors.New("no more shapes are wanted")

// recorded lists a request for each shape in the store. They are a courtesy to
// clients that are away, so a store that fails does not stop the switch.
func (c *Controller) recorded(ctx context.Context) iter.Seq[*http.Request] {
	query := url.Values{"offset": {"now"}}
	if c.parts.Secret != "" {
		query.Set("secret", c.parts.Secret)
	}
	suffix := "&" + query.Encode()
	return func(yield func(*http.Request) bool) {
		err := c.parts.Store.EachShape(ctx, func(shape store.Shape) error {
			r, err := http.NewRequestWithContext(ctx, http.MethodGet, "/v1/shape?"+shape.Definition+suffix, http.NoBody)
			if err == nil && !yield(r) {
				return errEnough
			}
			return nil
		})
		if err != nil && !errors.Is(err, errEnough) && ctx.Err() == nil {
			c.opts.Logger.Warn("the switch goes on without the recorded shapes", "error", err)
		}
	}
}
