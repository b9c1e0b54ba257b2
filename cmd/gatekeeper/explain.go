package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/gatekeeper/gatekeeper/internal/admin"
	"github.com/gatekeeper/gatekeeper/internal/words"
)

const maxURLBytes = 64 << 10

const explainUsage = `Usage: gatekeeper explain [flags] URL

Tells which key a client's URL has, and what a running gate believes of it.
Nothing is sent to the upstream, and no credential in the URL is shown or logged.
With - as the URL it is read from standard input, and so stays out of the shell's
history. The gate's token, if it has one, is read from ` + adminTokenVar + `.

`

func runExplain(ctx context.Context, args []string) error {
	var question admin.Question
	flags := flag.NewFlagSet("explain", flag.ContinueOnError)
	gate := addAdminFlags(flags)
	asJSON := flags.Bool("json", false, "print JSON")
	flags.StringVar(&question.Method, "method", http.MethodGet, "the request's `method`")
	flags.Func("header", "a `header` of the request, as \"Name: value\"; may be repeated", func(header string) error {
		question.Headers = append(question.Headers, header)
		return nil
	})

	urls, args := splitURLs(flags, args)
	if err := parseFlags(flags, explainUsage, args); err != nil {
		return err
	}
	if len(urls) != 1 {
		return errors.New("explain takes one URL, in quotes; see gatekeeper explain --help")
	}
	if question.URL = urls[0]; question.URL == "-" {
		text, err := io.ReadAll(io.LimitReader(os.Stdin, maxURLBytes+1))
		if err != nil {
			return fmt.Errorf("read the URL: %w", err)
		}
		question.URL = string(text)
	}
	if len(question.URL) > maxURLBytes {
		return fmt.Errorf("the URL must have at most %d bytes", maxURLBytes)
	}

	client, err := gate.client()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	e, err := callAdmin[admin.Explanation](ctx, client, http.MethodPost, "explain", question)
	switch {
	case err != nil:
		return err
	case *asJSON:
		return printJSON(e)
	default:
		return printExplanation(os.Stdout, e)
	}
}

// splitURLs takes out of args what is neither a flag nor a flag's value, so that
// the URL may stand before the flags or after them.
func splitURLs(flags *flag.FlagSet, args []string) (urls, rest []string) {
	isValue := false
	for _, arg := range args {
		if !isValue && (arg == "-" || !strings.HasPrefix(arg, "-")) {
			urls = append(urls, arg)
			continue
		}
		rest = append(rest, arg)
		name := strings.TrimLeft(arg, "-")
		isValue = !isValue && name != "json" && flags.Lookup(name) != nil
	}
	return urls, rest
}

func printExplanation(out io.Writer, e *admin.Explanation) error {
	t := newTable(out)
	t.row(e.Summary)
	if e.Key == "" {
		return t.Flush()
	}
	t.section("Key", e.Key)
	if e.Upstream != "" {
		t.row("Upstream", e.Upstream)
	}
	t.row("Table", tableName(e.Table))
	state := e.State
	if !e.Confirmed.IsZero() {
		state += ", last confirmed " + words.Span(e.Time.Sub(e.Confirmed)) + " ago"
	}
	t.row("Shape", state)
	t.row("Handle", e.Handle)
	t.row("Class", cmp.Or(e.Class, "none"))
	t.row("Permits", words.Number(e.Permits)+" held for this key")
	if f := e.LastFailure; f != nil {
		t.row("Last failure", fmt.Sprintf("%s, %s ago, for %s", f.Answer, words.Span(e.Time.Sub(f.Time)), f.Client))
	}
	return t.Flush()
}
