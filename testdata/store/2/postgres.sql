SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA gatekeeper;
CREATE TYPE gatekeeper.river_job_state AS ENUM (
    'available',
    'cancelled',
    'completed',
    'discarded',
    'pending',
    'retryable',
    'running',
    'scheduled'
);
CREATE FUNCTION gatekeeper.river_job_state_in_bitmask(bitmask bit, state gatekeeper.river_job_state) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE state
        WHEN 'available' THEN get_bit(bitmask, 7)
        WHEN 'cancelled' THEN get_bit(bitmask, 6)
        WHEN 'completed' THEN get_bit(bitmask, 5)
        WHEN 'discarded' THEN get_bit(bitmask, 4)
        WHEN 'pending'   THEN get_bit(bitmask, 3)
        WHEN 'retryable' THEN get_bit(bitmask, 2)
        WHEN 'running'   THEN get_bit(bitmask, 1)
        WHEN 'scheduled' THEN get_bit(bitmask, 0)
        ELSE 0
    END = 1;
$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE gatekeeper.addresses (
    url text NOT NULL,
    shard bigint NOT NULL,
    used_at bigint NOT NULL
);
CREATE TABLE gatekeeper.fleet_replicas (
    fleet text NOT NULL,
    id text NOT NULL,
    sequence bigint NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    shares jsonb NOT NULL
);
CREATE TABLE gatekeeper.fleets (
    name text NOT NULL,
    epoch_at timestamp with time zone,
    limits jsonb DEFAULT '{}'::jsonb NOT NULL
);
CREATE TABLE gatekeeper.migrations (
    line text NOT NULL,
    version integer NOT NULL
);
CREATE TABLE gatekeeper.replicas (
    shard bigint NOT NULL,
    id text NOT NULL,
    configured text NOT NULL,
    version bigint NOT NULL,
    progress text NOT NULL,
    reported_at bigint NOT NULL
);
CREATE TABLE gatekeeper.river_job (
    id bigint NOT NULL,
    state gatekeeper.river_job_state DEFAULT 'available'::gatekeeper.river_job_state NOT NULL,
    attempt smallint DEFAULT 0 NOT NULL,
    max_attempts smallint DEFAULT 25 NOT NULL,
    attempted_at timestamp with time zone,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    finalized_at timestamp with time zone,
    scheduled_at timestamp with time zone DEFAULT now() NOT NULL,
    priority smallint DEFAULT 1 NOT NULL,
    args jsonb NOT NULL,
    attempted_by text[],
    errors jsonb[],
    kind text NOT NULL,
    metadata jsonb DEFAULT '{}'::jsonb NOT NULL,
    queue text DEFAULT 'default'::text NOT NULL,
    tags character varying(255)[] DEFAULT '{}'::character varying[] NOT NULL,
    unique_key bytea,
    unique_states bit(8),
    CONSTRAINT finalized_or_finalized_at_null CHECK ((((finalized_at IS NULL) AND (state <> ALL (ARRAY['cancelled'::gatekeeper.river_job_state, 'completed'::gatekeeper.river_job_state, 'discarded'::gatekeeper.river_job_state]))) OR ((finalized_at IS NOT NULL) AND (state = ANY (ARRAY['cancelled'::gatekeeper.river_job_state, 'completed'::gatekeeper.river_job_state, 'discarded'::gatekeeper.river_job_state]))))),
    CONSTRAINT kind_length CHECK (((char_length(kind) > 0) AND (char_length(kind) < 128))),
    CONSTRAINT max_attempts_is_positive CHECK ((max_attempts > 0)),
    CONSTRAINT priority_in_range CHECK (((priority >= 1) AND (priority <= 4))),
    CONSTRAINT queue_length CHECK (((char_length(queue) > 0) AND (char_length(queue) < 128)))
);
CREATE SEQUENCE gatekeeper.river_job_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE gatekeeper.river_job_id_seq OWNED BY gatekeeper.river_job.id;
CREATE UNLOGGED TABLE gatekeeper.river_leader (
    elected_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    leader_id text NOT NULL,
    name text DEFAULT 'default'::text NOT NULL,
    CONSTRAINT leader_id_length CHECK (((char_length(leader_id) > 0) AND (char_length(leader_id) < 128))),
    CONSTRAINT name_length CHECK ((name = 'default'::text))
);
CREATE TABLE gatekeeper.river_migration (
    line text NOT NULL,
    version bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT line_length CHECK (((char_length(line) > 0) AND (char_length(line) < 128))),
    CONSTRAINT version_gte_1 CHECK ((version >= 1))
);
CREATE TABLE gatekeeper.river_notification (
    id bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    payload text NOT NULL,
    topic text NOT NULL,
    CONSTRAINT topic_length CHECK (((length(topic) > 0) AND (length(topic) < 128)))
);
CREATE SEQUENCE gatekeeper.river_notification_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE gatekeeper.river_notification_id_seq OWNED BY gatekeeper.river_notification.id;
CREATE TABLE gatekeeper.river_queue (
    name text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    metadata jsonb DEFAULT '{}'::jsonb NOT NULL,
    paused_at timestamp with time zone,
    updated_at timestamp with time zone DEFAULT CURRENT_TIMESTAMP NOT NULL
);
CREATE TABLE gatekeeper.run_sequence (
    last_run bigint NOT NULL
);
CREATE TABLE gatekeeper.runs (
    id bigint NOT NULL,
    target text NOT NULL,
    pass integer NOT NULL,
    after_used bigint NOT NULL,
    after_key text NOT NULL,
    owner text,
    heartbeat_at bigint NOT NULL,
    started_at bigint NOT NULL,
    ended_at bigint,
    warmed bigint NOT NULL,
    failed bigint NOT NULL,
    shard bigint DEFAULT 1 NOT NULL,
    problem text DEFAULT ''::text NOT NULL
);
CREATE TABLE gatekeeper.shapes (
    shard bigint NOT NULL,
    key text NOT NULL,
    definition text NOT NULL,
    used_at bigint NOT NULL,
    usage double precision NOT NULL,
    last_run bigint NOT NULL
);
CREATE TABLE gatekeeper.shards (
    id bigint NOT NULL,
    name text NOT NULL,
    url text NOT NULL,
    expiry bigint,
    retention bigint,
    unrecorded text DEFAULT ''::text NOT NULL,
    last_switch bigint DEFAULT 0 NOT NULL,
    warmed bigint DEFAULT 0 NOT NULL,
    failed bigint DEFAULT 0 NOT NULL,
    finished_at bigint
);
CREATE TABLE gatekeeper.switches (
    shard bigint NOT NULL,
    version bigint NOT NULL,
    configured text NOT NULL,
    serving text NOT NULL,
    source text NOT NULL,
    target text NOT NULL,
    phase text NOT NULL,
    detail text NOT NULL
);
CREATE TABLE gatekeeper.witnesses (
    shard bigint NOT NULL,
    target text NOT NULL,
    key text NOT NULL,
    handle text NOT NULL,
    seen_at bigint NOT NULL
);
ALTER TABLE ONLY gatekeeper.river_job ALTER COLUMN id SET DEFAULT nextval('gatekeeper.river_job_id_seq'::regclass);
ALTER TABLE ONLY gatekeeper.river_notification ALTER COLUMN id SET DEFAULT nextval('gatekeeper.river_notification_id_seq'::regclass);
INSERT INTO gatekeeper.addresses VALUES ('http://127.0.0.1:45131', 1, 1798886667092);
INSERT INTO gatekeeper.addresses VALUES ('http://127.0.0.1:45131/eu', 2, 1798886668133);
INSERT INTO gatekeeper.addresses VALUES ('http://127.0.0.1:45132', 2, 1798886675679);
INSERT INTO gatekeeper.fleet_replicas VALUES ('production', 'vm-cxzwnmj4', 7, '2027-01-02 10:44:27.840835+00', '{"subset": {"held": 64, "turn": 1798886656336476, "total": 64, "demand": 0}, "initial": {"held": 50, "turn": 1798886656336476, "total": 50, "demand": 0}}');
INSERT INTO gatekeeper.fleets VALUES ('production', NULL, '{"initial": {"value": 50, "setting": 300}}');
INSERT INTO gatekeeper.migrations VALUES ('warm', 1);
INSERT INTO gatekeeper.migrations VALUES ('warm', 2);
INSERT INTO gatekeeper.migrations VALUES ('fleet', 1);
INSERT INTO gatekeeper.replicas VALUES (2, 'a', 'http://127.0.0.1:45131/eu', 1, '{}', 1798886675685);
INSERT INTO gatekeeper.river_job VALUES (1, 'completed', 1, 17, '2027-01-02 10:44:22.959746+00', '2027-01-02 10:44:22.952757+00', '2027-01-02 10:44:22.96448+00', '2027-01-02 10:44:22.952757+00', 1, '{"definition": "columns=id%2Ctitle&params%5B1%5D=Zo%C3%AB&replica=full&table=todos&where=owner%3D%241"}', '{vm_2027_01_02T10_44_22_956208}', NULL, 'warm_shape', '{}', 'warm_1', '{}', '\x012bb2cd3c3f0bbfee5b5d1c9b798154547d4740d516736f192e646a7ab8bb0e', B'11111111');
INSERT INTO gatekeeper.river_job VALUES (2, 'cancelled', 1, 17, '2027-01-02 10:44:22.959746+00', '2027-01-02 10:44:22.952757+00', '2027-01-02 10:44:22.964797+00', '2027-01-02 10:44:22.952757+00', 1, '{"definition": "table=dropped"}', '{vm_2027_01_02T10_44_22_956208}', '{"{\"at\": \"2027-01-02T10:44:22.962492365Z\", \"error\": \"JobCancelError: 400 Bad Request: invalid table\", \"trace\": \"\", \"attempt\": 1}"}', 'warm_shape', '{}', 'warm_1', '{}', '\x8dca5d1bdb8644148ef4005c605633c7ca0213b281c58c009b680ebb80616799', B'11111111');
INSERT INTO gatekeeper.river_job VALUES (3, 'completed', 1, 17, '2027-01-02 10:44:22.959746+00', '2027-01-02 10:44:22.952757+00', '2027-01-02 10:44:22.966261+00', '2027-01-02 10:44:22.952757+00', 1, '{"definition": "table=busy"}', '{vm_2027_01_02T10_44_22_956208}', NULL, 'warm_shape', '{}', 'warm_1', '{}', '\x895e904a864fa71371b05a234b91107049b195aae8bbc6d60a79685a5ebffc96', B'11111111');
INSERT INTO gatekeeper.river_job VALUES (4, 'completed', 1, 17, '2027-01-02 10:44:22.959746+00', '2027-01-02 10:44:22.952757+00', '2027-01-02 10:44:22.96552+00', '2027-01-02 10:44:22.952757+00', 1, '{"definition": "table=slow"}', '{vm_2027_01_02T10_44_22_956208}', NULL, 'warm_shape', '{}', 'warm_1', '{}', '\x2f1c164de338d0adec80dc0eee57492337eb36a545e64d86b21596500d2e538c', B'11111111');
INSERT INTO gatekeeper.river_job VALUES (5, 'completed', 1, 17, '2027-01-02 10:44:23.113572+00', '2027-01-02 10:44:23.107121+00', '2027-01-02 10:44:23.120133+00', '2027-01-02 10:44:23.107121+00', 1, '{"definition": "columns=id%2Ctitle&params%5B1%5D=Zo%C3%AB&replica=full&table=todos&where=owner%3D%241"}', '{vm_2027_01_02T10_44_23_111117}', NULL, 'warm_shape', '{}', 'warm_2', '{}', '\xf5b83e7e6fff67a85bc55744745e59dda1d03742e290981f9b60b8cf373a8d85', B'11111111');
INSERT INTO gatekeeper.river_job VALUES (6, 'cancelled', 1, 17, '2027-01-02 10:44:23.113572+00', '2027-01-02 10:44:23.107121+00', '2027-01-02 10:44:23.119963+00', '2027-01-02 10:44:23.107121+00', 1, '{"definition": "table=dropped"}', '{vm_2027_01_02T10_44_23_111117}', '{"{\"at\": \"2027-01-02T10:44:23.114840098Z\", \"error\": \"JobCancelError: 400 Bad Request: invalid table\", \"trace\": \"\", \"attempt\": 1}"}', 'warm_shape', '{}', 'warm_2', '{}', '\x91f13ff55b37e3af97c0a731882bbabb4020ca559364b01819ddaeeccfee115c', B'11111111');
INSERT INTO gatekeeper.river_job VALUES (7, 'retryable', 1, 17, '2027-01-02 10:44:23.113572+00', '2027-01-02 10:44:23.107121+00', NULL, '2027-01-02 11:44:23.12074+00', 1, '{"definition": "table=busy"}', '{vm_2027_01_02T10_44_23_111117}', '{"{\"at\": \"2027-01-02T10:44:23.114918565Z\", \"error\": \"503 Service Unavailable\", \"trace\": \"\", \"attempt\": 1}"}', 'warm_shape', '{}', 'warm_2', '{}', '\x941f268c286448cc054e4ae516755bb44fa3c20cb26ed15c3d04022a31e82a0f', B'11111111');
INSERT INTO gatekeeper.river_job VALUES (8, 'available', 0, 17, '2027-01-02 10:44:23.113572+00', '2027-01-02 10:44:23.107121+00', NULL, '2027-01-02 10:44:27.076418+00', 1, '{"definition": "table=slow"}', '{vm_2027_01_02T10_44_23_111117}', NULL, 'warm_shape', '{}', 'warm_2', '{}', '\x366d1d2d1057e3d9f5dabc61d7d6007f6cc2313c267cd7a5b187db50ec1ec82c', B'11111111');
INSERT INTO gatekeeper.river_migration VALUES ('main', 1, '2027-01-02 10:44:16.261332+00');
INSERT INTO gatekeeper.river_migration VALUES ('main', 2, '2027-01-02 10:44:16.264711+00');
INSERT INTO gatekeeper.river_migration VALUES ('main', 3, '2027-01-02 10:44:16.276443+00');
INSERT INTO gatekeeper.river_migration VALUES ('main', 4, '2027-01-02 10:44:16.277706+00');
INSERT INTO gatekeeper.river_migration VALUES ('main', 5, '2027-01-02 10:44:16.285412+00');
INSERT INTO gatekeeper.river_migration VALUES ('main', 6, '2027-01-02 10:44:16.294505+00');
INSERT INTO gatekeeper.river_migration VALUES ('main', 7, '2027-01-02 10:44:16.296095+00');
INSERT INTO gatekeeper.river_migration VALUES ('main', 8, '2027-01-02 10:44:16.300023+00');
INSERT INTO gatekeeper.river_queue VALUES ('warm_1', '2027-01-02 10:44:22.956494+00', '{}', NULL, '2027-01-02 10:44:22.956494+00');
INSERT INTO gatekeeper.river_queue VALUES ('warm_2', '2027-01-02 10:44:23.111483+00', '{}', NULL, '2027-01-02 10:44:23.111483+00');
INSERT INTO gatekeeper.run_sequence VALUES (2);
INSERT INTO gatekeeper.runs VALUES (1, 'http://127.0.0.1:45131', 2, 0, '', NULL, 1798886663060, 1798886662950, 1798886663060, 3, 1, 1, '');
INSERT INTO gatekeeper.runs VALUES (2, 'http://127.0.0.1:45131', 2, 0, '', NULL, 1798886665108, 1798886663104, NULL, 1, 1, 1, '');
INSERT INTO gatekeeper.shapes VALUES (1, '62e59d0b5c5a1a02d3c9e7f08e0add27', 'table=busy', 1798886660265, 0, 0);
INSERT INTO gatekeeper.shapes VALUES (1, '06a5bf6584fb52c397f6ae67b16b40d2', 'table=dropped', 1798886660316, 0, 0);
INSERT INTO gatekeeper.shapes VALUES (1, '35a57bc880a2672b5a9f99ed576ad3be', 'table=slow', 1798886660213, 0, 0);
INSERT INTO gatekeeper.shapes VALUES (1, '2f5526180b4dea2ab98ebf050d88876b', 'columns=id%2Ctitle&params%5B1%5D=Zo%C3%AB&replica=full&table=todos&where=owner%3D%241', 1798886660367, 0, 0);
INSERT INTO gatekeeper.shapes VALUES (2, '740b6cdd7f54f3956620ef9c8568a2d1', 'experimental_compaction=true&source_id=eu-1&table=orders', 1798886669099, 0, 2);
INSERT INTO gatekeeper.shards VALUES (1, '', 'http://127.0.0.1:45131', NULL, NULL, '', 0, 0, 0, 1798886663060);
INSERT INTO gatekeeper.shards VALUES (2, 'eu', 'http://127.0.0.1:45131/eu', NULL, NULL, '', 1, 0, 0, NULL);
INSERT INTO gatekeeper.switches VALUES (2, 1, 'http://127.0.0.1:45131/eu', 'http://127.0.0.1:45132', 'http://127.0.0.1:45131/eu', 'http://127.0.0.1:45132', 'done', '{}');
INSERT INTO gatekeeper.witnesses VALUES (1, 'http://127.0.0.1:45131', '2f5526180b4dea2ab98ebf050d88876b', 'todos-1', 1798886663120);
INSERT INTO gatekeeper.witnesses VALUES (2, 'http://127.0.0.1:45131/eu', '740b6cdd7f54f3956620ef9c8568a2d1', 'orders-1', 1798886669136);
SELECT pg_catalog.setval('gatekeeper.river_job_id_seq', 8, true);
SELECT pg_catalog.setval('gatekeeper.river_notification_id_seq', 1, false);
ALTER TABLE ONLY gatekeeper.addresses
    ADD CONSTRAINT addresses_pkey PRIMARY KEY (url, shard);
ALTER TABLE ONLY gatekeeper.fleet_replicas
    ADD CONSTRAINT fleet_replicas_pkey PRIMARY KEY (fleet, id);
ALTER TABLE ONLY gatekeeper.fleets
    ADD CONSTRAINT fleets_pkey PRIMARY KEY (name);
ALTER TABLE ONLY gatekeeper.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (line, version);
ALTER TABLE ONLY gatekeeper.replicas
    ADD CONSTRAINT replicas_pkey PRIMARY KEY (shard, id);
ALTER TABLE ONLY gatekeeper.river_job
    ADD CONSTRAINT river_job_pkey PRIMARY KEY (id);
ALTER TABLE ONLY gatekeeper.river_leader
    ADD CONSTRAINT river_leader_pkey PRIMARY KEY (name);
ALTER TABLE ONLY gatekeeper.river_migration
    ADD CONSTRAINT river_migration_pkey1 PRIMARY KEY (line, version);
ALTER TABLE ONLY gatekeeper.river_notification
    ADD CONSTRAINT river_notification_pkey PRIMARY KEY (id);
ALTER TABLE ONLY gatekeeper.river_queue
    ADD CONSTRAINT river_queue_pkey PRIMARY KEY (name);
ALTER TABLE ONLY gatekeeper.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY gatekeeper.shapes
    ADD CONSTRAINT shapes_by_key PRIMARY KEY (shard, key);
ALTER TABLE ONLY gatekeeper.shards
    ADD CONSTRAINT shards_pkey PRIMARY KEY (id);
ALTER TABLE ONLY gatekeeper.switches
    ADD CONSTRAINT switches_pkey PRIMARY KEY (shard);
ALTER TABLE ONLY gatekeeper.witnesses
    ADD CONSTRAINT witnesses_by_key PRIMARY KEY (shard, target, key);
CREATE UNIQUE INDEX one_open_run ON gatekeeper.runs USING btree (shard, target) WHERE (ended_at IS NULL);
CREATE INDEX river_job_args_index ON gatekeeper.river_job USING gin (args);
CREATE INDEX river_job_kind ON gatekeeper.river_job USING btree (kind);
CREATE INDEX river_job_metadata_index ON gatekeeper.river_job USING gin (metadata);
CREATE INDEX river_job_prioritized_fetching_index ON gatekeeper.river_job USING btree (state, queue, priority, scheduled_at, id);
CREATE INDEX river_job_state_and_finalized_at_index ON gatekeeper.river_job USING btree (state, finalized_at) WHERE (finalized_at IS NOT NULL);
CREATE UNIQUE INDEX river_job_unique_idx ON gatekeeper.river_job USING btree (unique_key) WHERE ((unique_key IS NOT NULL) AND (unique_states IS NOT NULL) AND gatekeeper.river_job_state_in_bitmask(unique_states, state));
CREATE INDEX river_notification_created_at_idx ON gatekeeper.river_notification USING btree (created_at);
CREATE INDEX river_notification_topic_id_idx ON gatekeeper.river_notification USING btree (topic, id);
CREATE INDEX shapes_by_use ON gatekeeper.shapes USING btree (shard, used_at, key);
