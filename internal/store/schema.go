package store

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
