package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/gatekeeper/gatekeeper/internal/cutover"
	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/middleware"
)

const (
	switchPollEvery   = 100 * time.Millisecond
	switchCallTimeout = 10 * time.Second
	// switchPatience is how long the command waits for a gate that has stopped
	// answering. One with a store takes the switch up again when it restarts.
	switchPatience = 30 * time.Second
	// switchLineEvery is how often progress is printed where it cannot be redrawn.
	switchLineEvery = 2 * time.Second
)

const switchUsage = `Usage: gatekeeper switch --to URL [--upstream NAME] [--force] [--addr ADDRESS]
       gatekeeper switch --abort [--upstream NAME] [--addr ADDRESS]

Moves a running gate, and the rest of its fleet, to another instance of the
upstream. It exits with 0 once the old instance may be stopped. Until clients begin
to move, Ctrl-C aborts the switch and nothing has changed.

The target is sent the clients' credentials. The admin token, if the gate has one,
is read from ` + adminTokenVar + `.

`

func runSwitch(ctx context.Context, args []string) error {
	var req cutover.Request
	flags := flag.NewFlagSet("switch", flag.ContinueOnError)
	flags.StringVar(&req.To, "to", "", "the `URL` of the new instance, as the gate reaches it")
	flags.BoolVar(&req.Force, "force", false, "go on although some shapes fail on the new instance")
	abort := flags.Bool("abort", false, "end the switch that is under way, if it has moved no client")
	gate := addAdminFlags(flags)
	if err := parseFlags(flags, switchUsage, args); err != nil {
		return err
	}
	if *abort == (strings.TrimSpace(req.To) != "") {
		return errors.New("switch needs either --to URL, the address of the new instance, or --abort")
	}
	client, err := gate.client()
	if err != nil {
		return err
	}
	s := switcher{client: client, out: os.Stdout, redraw: term.IsTerminal(int(os.Stdout.Fd()))}
	if *abort {
		status, err := s.call(ctx, http.MethodDelete, nil)
		if err == nil {
			fmt.Fprintln(s.out, status.Summary)
		}
		return err
	}
	return s.run(ctx, req)
}

// A switcher begins a switch and shows its progress.
type switcher struct {
	client adminClient
	out    io.Writer
	redraw bool

	shown   cutover.Status
	shownAt time.Time
}

func (s *switcher) run(ctx context.Context, req cutover.Request) error {
	status, err := s.call(ctx, http.MethodPost, req)
	if err != nil {
		return err
	}
	status, err = s.follow(ctx, status)
	s.endLine()
	switch {
	case err != nil:
		return err
	case status.MayStop:
		fmt.Fprintln(s.out, strings.TrimSpace(status.Summary+"\n"+status.UpdateSetting))
		return nil
	case status.Cure != "":
		return errors.New(strings.TrimSpace(fmt.Sprintf("%s\nWhat to do: %s.\n%s", status.Summary, status.Cure, status.UpdateSetting)))
	default:
		return errors.New(status.Summary)
	}
}

// follow returns the status with which the switch ends, or lets the old instance go.
func (s *switcher) follow(ctx context.Context, status cutover.Status) (cutover.Status, error) {
	for answered := time.Now(); status.Phase.Active() && !status.MayStop; {
		s.show(status)
		if pause.For(ctx, switchPollEvery) != nil {
			return s.interrupt(ctx, status)
		}
		switch next, err := s.call(ctx, http.MethodGet, nil); {
		case err != nil && time.Since(answered) >= switchPatience:
			return status, fmt.Errorf("%w\nkeep both instances running, and run this command again when the gate is back", err)
		case err != nil:
		case next.ID != status.ID:
			return status, fmt.Errorf("the gate has restarted or begun another switch, and serves from %s: keep both instances running", next.Upstream)
		default:
			status, answered = next, time.Now()
		}
	}
	return status, nil
}

// interrupt aborts the switch, or says why it goes on.
func (s *switcher) interrupt(ctx context.Context, status cutover.Status) (cutover.Status, error) {
	aborted, err := s.call(ctx, http.MethodDelete, nil)
	if err != nil {
		return status, fmt.Errorf("not aborted: %w\nkeep the old instance running; gatekeeper status shows when it may be stopped", err)
	}
	return aborted, nil
}

// call outlasts the end of ctx, so that the command always knows what it has done.
func (s *switcher) call(ctx context.Context, method string, body any) (cutover.Status, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), switchCallTimeout)
	defer cancel()
	status, err := callAdmin[cutover.Status](ctx, s.client, method, "switch", body)
	if err != nil {
		return cutover.Status{}, err
	}
	return *status, nil
}

// show keeps a line for each phase.
func (s *switcher) show(status cutover.Status) {
	newPhase := status.Phase != s.shown.Phase
	switch {
	case status.Summary == s.shown.Summary, status.Phase == middleware.SwitchDraining && status.Remaining == 0:
		return
	case s.redraw:
		if newPhase {
			s.endLine()
		}
		fmt.Fprintf(s.out, "\r%s\x1b[K", status.Summary)
	case newPhase || time.Since(s.shownAt) >= switchLineEvery:
		fmt.Fprintln(s.out, status.Summary)
	default:
		return
	}
	s.shown, s.shownAt = status, time.Now()
}

func (s *switcher) endLine() {
	if s.redraw && s.shown.Summary != "" {
		fmt.Fprintln(s.out)
	}
}
