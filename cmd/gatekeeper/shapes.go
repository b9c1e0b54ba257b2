package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/config"
	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/internal/warm"
	"github.com/gatekeeper/gatekeeper/internal/warm/jsonl"
	"github.com/gatekeeper/gatekeeper/protocol"
)

const shapesUsage = `Usage: gatekeeper shapes list            Show each shape's key, table and use
       gatekeeper shapes export [FILE]   Write whole definitions, where clauses included
       gatekeeper shapes import FILE     Add the shapes of a file
       gatekeeper shapes forget FILE | --table NAME | --key KEY | --all

Works on the shapes recorded in ` + config.StateURLVar + `, also while the gate runs.
Files are JSON Lines, and - is standard input or output. A line looks like:

  {"table":"todos","where":"owner = $1","params":["ann"]}

`

func runShapes(ctx context.Context, args []string) error {
	var action string
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		action, args = strings.ToLower(args[0]), args[1:]
	}
	flags := flag.NewFlagSet(strings.TrimSpace("shapes "+action), flag.ContinueOnError)
	upstream := upstreamFlag(flags)
	var (
		choice shapeChoice
		file   string
	)
	if action != "import" {
		flags.StringVar(&choice.table, "table", "", "only the shapes of the table with this `NAME`")
		flags.StringVar(&choice.key, "key", "", "only the shape with this `KEY`, as a list or a log shows it")
	}
	if action == "forget" {
		flags.BoolVar(&choice.all, "all", false, "forget every shape")
	}
	if flags.SetOutput(io.Discard); action != "list" && flags.Parse(args) == nil && flags.NArg() > 0 {
		file, args = flags.Arg(0), flags.Args()[1:] // More flags may follow.
	}
	if err := parseFlags(flags, shapesUsage, args); err != nil {
		return err
	}

	open := store.OpenExisting
	var act func(*selection) error
	switch action {
	case "list":
		act = func(s *selection) error { return s.writeShapes(ctx, os.Stdout, choice, listed) }
	case "export":
		act = func(s *selection) error { return s.export(ctx, file, choice) }
	case "import":
		if file == "" {
			return errors.New("shapes import needs a file, or - for standard input")
		}
		open, act = store.Open, func(s *selection) error { return s.importFile(ctx, file) }
	case "forget":
		if file == "" && choice == (shapeChoice{}) {
			return errors.New("shapes forget needs a file, --table NAME, --key KEY or --all")
		}
		act = func(s *selection) error { return s.forget(ctx, file, choice) }
	default:
		return errors.New("shapes needs one of list, export, import and forget; see gatekeeper shapes --help")
	}
	s, err := selectShard(ctx, open, *upstream)
	if err != nil {
		return err
	}
	defer s.store.Close()
	return act(s)
}

// A shapeChoice is the shapes that a command's flags leave.
type shapeChoice struct {
	table, key string
	all        bool
}

func (c shapeChoice) has(shape protocol.Request) bool {
	return (c.table == "" || shape.Table == protocol.TableName(c.table)) &&
		(c.key == "" || strings.EqualFold(shape.Key.String(), strings.TrimSpace(c.key)))
}

func exported(shape store.Shape, _ protocol.Request) jsonl.Line {
	return jsonl.Line{Definition: shape.Definition, LastUsed: time.UnixMilli(shape.UsedAt), Usage: shape.Usage}
}

// listed shows nothing that may be personal.
func listed(shape store.Shape, id protocol.Request) jsonl.Line {
	line := exported(shape, id)
	line.Key, line.Definition = id.Key.String(), "table="+url.QueryEscape(id.Name)
	return line
}

// eachShape calls f with the chosen shapes, the most recently used first.
func (s *selection) eachShape(ctx context.Context, choice shapeChoice, f func(store.Shape, protocol.Request) error) error {
	if err := s.needShapes(); err != nil {
		fmt.Fprintln(os.Stderr, "gatekeeper:", err) // An empty list is a true answer.
		return nil
	}
	return s.shard.EachShape(ctx, func(shape store.Shape) error {
		if id := warm.Identify(shape.Definition); choice.has(id) {
			return f(shape, id)
		}
		return nil
	})
}

func (s *selection) writeShapes(ctx context.Context, w io.Writer, choice shapeChoice, line func(store.Shape, protocol.Request) jsonl.Line) error {
	out := bufio.NewWriter(w)
	err := s.eachShape(ctx, choice, func(shape store.Shape, id protocol.Request) error { return jsonl.Write(out, line(shape, id)) })
	return cmp.Or(err, out.Flush())
}

func (s *selection) export(ctx context.Context, file string, choice shapeChoice) error {
	if file == "" || file == "-" {
		return s.writeShapes(ctx, os.Stdout, choice, exported)
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(s.writeShapes(ctx, f, choice, exported), f.Close())
}

// importFile writes nothing unless the whole file is right.
func (s *selection) importFile(ctx context.Context, file string) error {
	var (
		all     []store.Shape
		expired int
		now     = time.Now()
	)
	err := s.readFile(file, func(line jsonl.Line) error {
		if line.Key != "" {
			return errors.New(`a line with a "key" is from shapes list, which leaves definitions out; use shapes export`)
		}
		if line.LastUsed.IsZero() || line.LastUsed.After(now) {
			line.LastUsed = now
		}
		if now.Sub(line.LastUsed) > s.cfg.WarmExpiry {
			expired++
		}
		all = append(all, store.Shape{Definition: line.Definition, UsedAt: line.LastUsed.UnixMilli(), Usage: line.Usage})
		return nil
	})
	switch {
	case err != nil:
		return fmt.Errorf("%w\nnothing was imported", err)
	case len(all) == 0:
		return fmt.Errorf("%s holds no shape", inputName(file))
	case s.shard.Shard == nil && len(s.others) > 0:
		return errors.New("the store has several upstreams: choose one with --upstream")
	case s.shard.Shard == nil:
		s.shard.Shard = s.store.Shard("", "") // for the first gate that comes
	}
	for batch := range slices.Chunk(all, store.BatchSize) {
		if err := s.shard.Import(ctx, batch); err != nil {
			return fmt.Errorf("%s: %w", config.StateURLVar, err)
		}
	}
	fmt.Printf("Imported %s for %s.\n", shapes(len(all)), describeShard(s.shard))
	if expired > 0 {
		fmt.Printf("A gate will delete %d of them, as unused for longer than %sWARM_EXPIRY. To keep them, import them without \"last_used\".\n", expired, config.Prefix)
	}
	return nil
}

// forget deletes the chosen shapes; with a file, only those that it names too.
func (s *selection) forget(ctx context.Context, file string, choice shapeChoice) error {
	type name struct{ key, definition string }
	named := make(map[name]bool)
	if file != "" {
		err := s.readFile(file, func(line jsonl.Line) error {
			named[name{strings.ToLower(line.Key), line.Definition}] = true
			return nil
		})
		if err != nil {
			return fmt.Errorf("%w\nnothing was forgotten", err)
		}
	}
	var definitions []string
	err := s.eachShape(ctx, choice, func(shape store.Shape, id protocol.Request) error {
		if line := listed(shape, id); file == "" || named[name{"", shape.Definition}] || named[name{line.Key, line.Definition}] {
			definitions = append(definitions, shape.Definition)
		}
		return nil
	})
	var forgotten int
	if len(definitions) > 0 && err == nil {
		forgotten, err = s.shard.Forget(ctx, definitions)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", config.StateURLVar, err)
	}
	fmt.Printf("Forgot %s.\n", shapes(forgotten))
	return nil
}

// readFile calls f for each shape of a file, or of standard input for "-".
func (s *selection) readFile(file string, f func(jsonl.Line) error) (err error) {
	in := os.Stdin
	if file != "-" {
		if in, err = os.Open(file); err != nil {
			return err
		}
		defer in.Close()
	}
	var n int
	err = jsonl.Read(in, func(line jsonl.Line) error {
		if n++; n > s.cfg.WarmCapacity {
			return fmt.Errorf("%sWARM_CAPACITY allows only %s", config.Prefix, shapes(s.cfg.WarmCapacity))
		}
		return f(line)
	})
	if err != nil {
		return errors.New(inputName(file) + ": " + strings.ReplaceAll(err.Error(), "\n", "\n"+inputName(file)+": "))
	}
	return nil
}

func inputName(file string) string {
	if file == "-" {
		return "standard input"
	}
	return file
}
