package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/config"
	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/internal/warm"
)

const warmUsage = `Usage: gatekeeper warm --target URL [--restart]
       gatekeeper warm --dry-run

Creates the shapes recorded in ` + stateURLVar + ` on an Electric, the most recently
used first, and fails unless all end warm. Run again, it resumes an unfinished run.
It reads the gate's settings, such as ` + config.Prefix + `WARM_SECRET and ` + config.Prefix + `INITIAL_LIMIT.

`

func runWarm(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("warm", flag.ContinueOnError)
	target := flags.String("target", "", "the base `URL` of the Electric to warm")
	dryRun := flags.Bool("dry-run", false, "list the shapes in order, and send no request")
	restart := flags.Bool("restart", false, "begin a new run even if one is unfinished")
	if err := parseFlags(flags, warmUsage, args); err != nil {
		return err
	}
	if strings.TrimSpace(*target) == "" && !*dryRun {
		return errors.New("warm needs a target, as in: gatekeeper warm --target http://127.0.0.1:3001")
	}

	// The command has a gate of its own, with no listener, in front of the target.
	const upstreamVar = config.Prefix + "UPSTREAM_URL"
	cfg, logger, err := loadConfig(upstreamVar+"="+*target, config.Prefix+"DRY_RUN=false",
		config.Prefix+"LISTEN_ADDR=127.0.0.1:0", config.Prefix+"ADMIN_ADDR=127.0.0.1:0")
	switch {
	case err != nil:
		return errors.New(strings.ReplaceAll(err.Error(), upstreamVar, "--target"))
	case cfg.StateURL == "":
		return fmt.Errorf("%s must name the store in which a gate with %s=record keeps the shapes", stateURLVar, warmVar)
	case cfg.Protocol != config.ProtocolElectric:
		return fmt.Errorf("warm needs %sPROTOCOL=electric: only there does a read create a resource", config.Prefix)
	}
	st, err := store.OpenExisting(ctx, string(cfg.StateURL))
	if err != nil {
		return fmt.Errorf("%s: %w", stateURLVar, err)
	}
	defer st.Close()
	if err := st.Ready(ctx); err != nil {
		return fmt.Errorf("%s: %w", stateURLVar, err)
	}
	if *dryRun {
		return listShapes(ctx, st, os.Stdout)
	}

	// The report says all that the gate would log. Only the proxy knows more: why
	// it cannot connect.
	s, err := newService(cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer s.close()
	s.logger = logger
	if err := s.buildProxy(); err != nil {
		return err
	}
	return s.warm(ctx, st, *restart)
}

func (s *service) warm(ctx context.Context, st *store.Store, restart bool) error {
	opts := s.warmOptions(st)
	if restart {
		if err := st.Restart(ctx, opts.Target); err != nil {
			return err
		}
	}
	// A gate waits for a creation's headers even when its client has left.
	defer context.AfterFunc(ctx, func() { _ = s.gate.Drain(ctx) })()

	start := time.Now()
	display := newWarmDisplay(os.Stdout)
	report, err := warm.New(opts).Run(ctx, display.show)
	display.close()
	if err == nil && report.Warmed == report.Total() {
		if report.Total() == 0 {
			fmt.Printf("No shape is recorded, so there is nothing to warm. A gate records them with %s=record.\n", warmVar)
		} else {
			fmt.Printf("Warmed %s on %s in %s.\n", shapes(report.Warmed), opts.Target, time.Since(start).Round(100*time.Millisecond))
		}
		return nil
	}
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	return errors.Join(err, notWarm(report))
}

// notWarm explains what a run has left undone, if anything.
func notWarm(r warm.Report) error {
	if r.Warmed == r.Total() {
		return nil
	}
	var b strings.Builder
	fmt.Fprintf(&b, "not warm: %d of %s", r.Total()-r.Warmed, shapes(r.Total()))
	for _, c := range r.Causes {
		fate := "failed"
		if !c.Retry.IsZero() {
			fate = "to be retried in " + max(time.Until(c.Retry), 0).Round(time.Second).String()
		}
		fmt.Fprintf(&b, "\n  %d %s: %s (such as %s)", c.Shapes, fate, c.Text, strings.Join(c.Examples, ", "))
	}
	if untried := r.Queued + r.Running; untried > 0 {
		fmt.Fprintf(&b, "\n  %d still queued", untried)
	}
	if r.Pending() > 0 {
		b.WriteString("\nrun the command again to resume, or with --restart to begin anew")
	}
	return errors.New(b.String())
}

func listShapes(ctx context.Context, st *store.Store, w io.Writer) error {
	out := bufio.NewWriter(w)
	var n int
	err := st.EachShape(ctx, func(shape store.Shape) error {
		n++
		_, err := fmt.Fprintln(out, time.UnixMilli(shape.UsedAt).UTC().Format(time.RFC3339), warm.Label(shape.Definition))
		return err
	})
	if err == nil {
		fmt.Fprintf(out, "A new run would warm %s.\n", shapes(n))
	}
	return errors.Join(err, out.Flush())
}

func shapes(n int) string {
	if n == 1 {
		return "1 shape"
	}
	return fmt.Sprint(n, " shapes")
}
