package store

import (
	"context"
	"slices"
)

// MaxWitnesses is how many witnesses are kept for each target.
const MaxWitnesses = 8

// A Witness is a shape with the handle that a target gave for it. Electric
// gives a new handle to a shape that it creates again, so witnesses show
// whether a target still has its shapes.
type Witness struct{ Definition, Handle string }

func (w Witness) key() string { return Shape{Definition: w.Definition}.key() }

// AddWitnesses adds as many of the witnesses as the target has room for. It
// changes no handle that is already kept.
func (s *Shard) AddWitnesses(ctx context.Context, target string, witnesses ...Witness) error {
	return s.write(ctx, func(q session) error {
		for _, w := range witnesses {
			err := q.exec(`
				INSERT INTO gatekeeper.witnesses SELECT $1, $2, $3, $4, {now}
				WHERE (SELECT count(*) FROM gatekeeper.witnesses WHERE shard = $1 AND target = $2) < $5
				ON CONFLICT DO NOTHING`, q.shard, target, w.key(), w.Handle, MaxWitnesses)
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Witnesses returns the target's witnesses.
func (s *Shard) Witnesses(ctx context.Context, target string) (witnesses []Witness, err error) {
	err = s.read(ctx, func(q session) error {
		witnesses, err = q.witnesses(target)
		return err
	})
	return witnesses, err
}

// Compare takes the handles that the target gives now, with an empty one for a
// shape that it rejects. If at least half are new, the target has lost its
// shapes, and Compare begins a run in place of any that is open. Of several
// replicas that bring the same news, only the first is told so.
func (s *Shard) Compare(ctx context.Context, target string, current []Witness) (lost bool, err error) {
	err = s.write(ctx, func(q session) error {
		kept, err := q.witnesses(target)
		if err != nil {
			return err
		}
		var same, changed int
		for _, now := range current {
			i := slices.IndexFunc(kept, func(w Witness) bool { return w.Definition == now.Definition })
			switch {
			case i < 0:
				continue
			case now.Handle == "":
				err = q.exec(`DELETE FROM gatekeeper.witnesses WHERE shard = $1 AND target = $2 AND key = $3`, q.shard, target, now.key())
			case now.Handle == kept[i].Handle:
				same++
			default:
				changed++
			}
			if err != nil {
				return err
			}
		}
		if lost = changed > 0 && changed >= same; lost {
			return q.restart(target)
		}
		// A few changes are single shapes being rotated, and must not add up.
		for _, now := range current {
			err := q.exec(`UPDATE gatekeeper.witnesses SET handle = $4, seen_at = {now} WHERE shard = $1 AND target = $2 AND key = $3`,
				q.shard, target, now.key(), now.Handle)
			if err != nil {
				return err
			}
		}
		return nil
	})
	return lost && err == nil, err
}

func (q session) witnesses(target string) ([]Witness, error) {
	return collect(q, func(w *Witness) []any { return []any{&w.Definition, &w.Handle} },
		`SELECT definition, handle FROM gatekeeper.witnesses JOIN gatekeeper.shapes USING (shard, key) WHERE shard = $1 AND target = $2`, q.shard, target)
}
