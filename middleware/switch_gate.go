package middleware

import (
	"context"
	"errors"

	"github.com/gatekeeper/gatekeeper/middleware/internal/handover"
)

type switches struct{}

func (g *Gate) startSwitch(context.Context, SwitchOptions) (*handover.Switch, error) {
	return nil, errors.New("this gate cannot hold two instances yet")
}

func (g *Gate) latestSwitch() *handover.Switch { return nil }
