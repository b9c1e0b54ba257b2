package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
)

// parseFlags reads the flags of a command that takes no other arguments. For
// --help it prints usage and the flags, and returns [flag.ErrHelp].
func parseFlags(flags *flag.FlagSet, usage string, args []string) error {
	flags.SetOutput(io.Discard) // main prints the error
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Print(usage)
		flags.SetOutput(os.Stdout)
		flags.PrintDefaults()
		return err
	case err != nil:
		return fmt.Errorf("%w; see gatekeeper %s --help", err, flags.Name())
	case flags.NArg() > 0:
		return fmt.Errorf("%[1]s takes no arguments; gatekeeper %[1]s --help lists its flags", flags.Name())
	default:
		return nil
	}
}
