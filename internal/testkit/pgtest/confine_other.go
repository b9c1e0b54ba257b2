//go:build !linux

package pgtest

import "syscall"

func confine(string) (*syscall.SysProcAttr, error) { return nil, nil }
