package store

// warmTables are those of format 1.
const warmTables = `
CREATE TABLE gatekeeper.shapes (
	key        text PRIMARY KEY, -- a hash of the definition, which may be too long to index
	definition text NOT NULL,
	used_at    bigint NOT NULL,
	last_run   bigint NOT NULL   -- the newest run when the row was last written
);
CREATE INDEX shapes_by_use ON gatekeeper.shapes (used_at, key);

-- The handles that a target gave for a few shapes.
CREATE TABLE gatekeeper.witnesses (
	target  text NOT NULL,
	key     text NOT NULL,
	handle  text NOT NULL,
	seen_at bigint NOT NULL,
	PRIMARY KEY (target, key)
);

-- A run's jobs are the rows of river_job in the queue "warm_" || id.
CREATE TABLE gatekeeper.runs (
	id           bigint PRIMARY KEY,
	target       text NOT NULL,
	pass         integer NOT NULL, -- with the next two, the cursor of its walk
	after_used   bigint NOT NULL,
	after_key    text NOT NULL,
	owner        text,
	heartbeat_at bigint NOT NULL,
	started_at   bigint NOT NULL,
	ended_at     bigint,
	warmed       bigint NOT NULL,  -- these two are counted when it ends
	failed       bigint NOT NULL
);
CREATE UNIQUE INDEX one_open_run ON gatekeeper.runs (target) WHERE ended_at IS NULL;

-- One row, of what outlives the runs.
CREATE TABLE gatekeeper.totals (
	last_run    bigint NOT NULL,
	warmed      bigint NOT NULL, -- by runs that have been deleted
	failed      bigint NOT NULL,
	finished_at bigint
);
INSERT INTO gatekeeper.totals VALUES (0, 0, 0, NULL);
`

// shardTables make format 2, in which all records belong to a shard. What format
// 1 held goes to a shard without a URL, until a gate takes it for its own.
const shardTables = `
CREATE TABLE gatekeeper.shards (
	id          bigint PRIMARY KEY,
	name        text NOT NULL,
	url         text NOT NULL,              -- as its gate was last configured
	expiry      bigint,                     -- these two are its gate's settings, by
	retention   bigint,                     -- which others clean up when it is gone
	unrecorded  text NOT NULL DEFAULT '',   -- why its gate last left a request out
	last_switch bigint NOT NULL DEFAULT 0,  -- the last version of its switch record
	warmed      bigint NOT NULL DEFAULT 0,  -- these two are of deleted runs
	failed      bigint NOT NULL DEFAULT 0,
	finished_at bigint
);
INSERT INTO gatekeeper.shards (id, name, url, warmed, failed, finished_at)
SELECT 1, '', '', warmed, failed, finished_at FROM gatekeeper.totals
WHERE last_run > 0 OR EXISTS (SELECT 1 FROM gatekeeper.shapes);

CREATE TABLE gatekeeper.run_sequence (last_run bigint NOT NULL);
INSERT INTO gatekeeper.run_sequence SELECT last_run FROM gatekeeper.totals;
DROP TABLE gatekeeper.totals;

-- The URLs by which a gate finds its shard.
CREATE TABLE gatekeeper.addresses (
	url     text NOT NULL,
	shard   bigint NOT NULL,
	used_at bigint NOT NULL,
	PRIMARY KEY (url, shard)
);

CREATE TABLE gatekeeper.new_shapes (
	shard      bigint NOT NULL,
	key        text NOT NULL,
	definition text NOT NULL,
	used_at    bigint NOT NULL,
	usage      double precision NOT NULL,
	last_run   bigint NOT NULL,
	CONSTRAINT shapes_by_key PRIMARY KEY (shard, key)
);
INSERT INTO gatekeeper.new_shapes SELECT 1, key, definition, used_at, 0, last_run FROM gatekeeper.shapes ORDER BY key;
DROP TABLE gatekeeper.shapes;
ALTER TABLE gatekeeper.new_shapes RENAME TO shapes;
CREATE INDEX shapes_by_use ON gatekeeper.shapes (shard, used_at, key);

CREATE TABLE gatekeeper.new_witnesses (
	shard   bigint NOT NULL,
	target  text NOT NULL,
	key     text NOT NULL,
	handle  text NOT NULL,
	seen_at bigint NOT NULL,
	CONSTRAINT witnesses_by_key PRIMARY KEY (shard, target, key)
);
INSERT INTO gatekeeper.new_witnesses SELECT 1, target, key, handle, seen_at FROM gatekeeper.witnesses
WHERE EXISTS (SELECT 1 FROM gatekeeper.shards);
DROP TABLE gatekeeper.witnesses;
ALTER TABLE gatekeeper.new_witnesses RENAME TO witnesses;

ALTER TABLE gatekeeper.runs ADD COLUMN shard bigint NOT NULL DEFAULT 1;
ALTER TABLE gatekeeper.runs ADD COLUMN problem text NOT NULL DEFAULT ''; -- why work on it last stopped
DROP INDEX gatekeeper.one_open_run;
CREATE UNIQUE INDEX one_open_run ON gatekeeper.runs (shard, target) WHERE ended_at IS NULL;

CREATE TABLE gatekeeper.switches (
	shard      bigint PRIMARY KEY,
	version    bigint NOT NULL,
	configured text NOT NULL, -- the URL in whose place it stands
	serving    text NOT NULL,
	source     text NOT NULL,
	target     text NOT NULL,
	phase      text NOT NULL,
	detail     text NOT NULL
);

CREATE TABLE gatekeeper.replicas (
	shard       bigint NOT NULL,
	id          text NOT NULL,
	configured  text NOT NULL,
	version     bigint NOT NULL, -- of the switch record that it has acted on
	progress    text NOT NULL,
	reported_at bigint NOT NULL,
	PRIMARY KEY (shard, id)
);
`

// fleetTables are in PostgreSQL only.
const fleetTables = `
CREATE TABLE gatekeeper.fleets (
	name     text PRIMARY KEY,
	epoch_at timestamptz,                -- when a replica last saw the upstream lose its shapes
	limits   jsonb NOT NULL DEFAULT '{}' -- limits changed live
);

CREATE TABLE gatekeeper.fleet_replicas (
	fleet      text NOT NULL,
	id         text NOT NULL,
	sequence   bigint NOT NULL,
	expires_at timestamptz NOT NULL, -- in no index, since it is rewritten every second
	shares     jsonb NOT NULL,
	PRIMARY KEY (fleet, id)
);
`
