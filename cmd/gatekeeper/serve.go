package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/gatekeeper/gatekeeper/internal/service"
)

func runServe(ctx context.Context, args []string) error {
	if len(args) > 0 {
		if !slices.Contains([]string{"--help", "-help", "-h"}, args[0]) {
			return fmt.Errorf("serve takes no arguments\n%w", errNoFlags)
		}
		printHelp()
		return nil
	}
	hangups := catchHangups()
	cfg, logger, err := loadConfig()
	if err != nil {
		return err
	}
	tuneMemory(logger)
	s, err := service.New(service.Options{Config: cfg, Logger: logger, Version: version(), MemoryLimit: memoryLimit(), Hangups: hangups})
	if err != nil {
		return err
	}
	err = s.Run(ctx)
	s.Close()
	if err == nil {
		logger.Info("gatekeeper stopped")
	}
	return err
}
