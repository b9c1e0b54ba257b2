package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/config"
	"github.com/gatekeeper/gatekeeper/internal/service"
	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/internal/warm"
)

const warmUsage = `Usage: gatekeeper warm --target URL [--upstream NAME] [--restart]
       gatekeeper warm --dry-run [--upstream NAME]

Creates the shapes recorded in ` + config.StateURLVar + ` on an Electric, the most used and
the cheapest first, and fails unless all end warm.
Run again, it resumes an unfinished run. It reads the gate's settings,
such as ` + config.Prefix + `WARM_SECRET and ` + config.Prefix + `INITIAL_LIMIT.

`

func runWarm(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("warm", flag.ContinueOnError)
	target := flags.String("target", "", "the base `URL` of the Electric to warm")
	dryRun := flags.Bool("dry-run", false, "list the shapes, the most recently used first, and send no request")
	restart := flags.Bool("restart", false, "begin a new run even if one is unfinished")
	upstream := upstreamFlag(flags)
	if err := parseFlags(flags, warmUsage, args); err != nil {
		return err
	}
	if strings.TrimSpace(*target) == "" && !*dryRun {
		return errors.New("warm needs a target, as in: gatekeeper warm --target http://127.0.0.1:3001")
	}

	s, err := selectShard(ctx, store.OpenExisting, *upstream)
	if err != nil {
		return err
	}
	defer s.store.Close()
	if err := s.needShapes(); err != nil {
		return err
	}
	if *dryRun {
		return listShapes(ctx, s.shard.Shard, os.Stdout)
	}
	u, err := config.ParseUpstream(*target)
	if err == nil {
		err = s.cfg.CheckTarget(u)
	}
	if err != nil {
		return fmt.Errorf("--target %w", err)
	}
	sh, err := service.NewLoneShard(s.cfg, config.Upstream{Name: s.shard.Name, URL: u}, s.logger)
	if err != nil {
		return err
	}
	defer sh.Close()
	opts := sh.WarmOptions(s.shard.Shard)
	if live, err := config.ParseUpstream(s.shard.URL); err == nil { // No gate may have used the store yet.
		p, err := sh.NewProxy(live)
		if err != nil {
			return err
		}
		defer p.Close()
		opts.Live = p
	}
	return warmTarget(ctx, opts, *restart)
}

func warmTarget(ctx context.Context, opts warm.Options, restart bool) error {
	if restart {
		if err := opts.Store.Restart(ctx, opts.Target); err != nil {
			return err
		}
	}
	// A gate waits for a creation's headers even when its client has left.
	defer context.AfterFunc(ctx, func() { _ = opts.Gate.Drain(ctx) })()

	start := time.Now()
	display := newWarmDisplay(os.Stdout)
	report, err := warm.New(opts).Run(ctx, display.show)
	display.close()
	if report.Warmed > 0 {
		// A gate that is restarted in front of the target goes on with these records.
		err = errors.Join(err, opts.Store.AddAddress(context.WithoutCancel(ctx), opts.Target))
	}
	if report.Forgotten > 0 {
		fmt.Printf("Forgot %s that the live upstream rejects too.\n", shapes(report.Forgotten))
	}
	if errors.Is(err, warm.ErrReadOnly) {
		return err
	}
	if err == nil && report.Warmed+report.Forgotten == report.Total() {
		fmt.Printf("Warmed %s on %s in %s.\n", shapes(report.Warmed), opts.Target, time.Since(start).Round(100*time.Millisecond))
		return nil
	}
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	return errors.Join(err, notWarm(report))
}

// notWarm explains what a run has left undone, if anything.
func notWarm(r warm.Report) error {
	total := r.Total() - r.Forgotten
	if r.Warmed == total {
		return nil
	}
	var b strings.Builder
	fmt.Fprintf(&b, "not warm: %d of %s", total-r.Warmed, shapes(total))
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
	if r.Unasked != nil {
		fmt.Fprintf(&b, "\nthe live upstream could not say whether it rejects them too (%v); if they are obsolete, run gatekeeper shapes forget --table NAME", r.Unasked)
	}
	if r.Pending() > 0 {
		b.WriteString("\nrun the command again to resume, or with --restart to begin anew")
	}
	return errors.New(b.String())
}

func listShapes(ctx context.Context, st *store.Shard, w io.Writer) error {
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
