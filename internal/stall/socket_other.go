//go:build !linux

package stall

import (
	"errors"
	"net"
	"net/netip"
)

func connState(*net.TCPConn) (tcpState, error) { return tcpState{}, errors.ErrUnsupported }

func lookUp(_, _ netip.AddrPort) (tcpState, error) { return tcpState{}, errors.ErrUnsupported }
