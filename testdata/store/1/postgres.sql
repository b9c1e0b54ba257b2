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
    failed bigint NOT NULL
);
CREATE TABLE gatekeeper.shapes (
    key text NOT NULL,
    definition text NOT NULL,
    used_at bigint NOT NULL,
    last_run bigint NOT NULL
);
CREATE TABLE gatekeeper.totals (
    last_run bigint NOT NULL,
    warmed bigint NOT NULL,
    failed bigint NOT NULL,
    finished_at bigint
);
CREATE TABLE gatekeeper.witnesses (
    target text NOT NULL,
    key text NOT NULL,
    handle text NOT NULL,
    seen_at bigint NOT NULL
);
ALTER TABLE ONLY gatekeeper.river_job ALTER COLUMN id SET DEFAULT nextval('gatekeeper.river_job_id_seq'::regclass);
ALTER TABLE ONLY gatekeeper.river_notification ALTER COLUMN id SET DEFAULT nextval('gatekeeper.river_notification_id_seq'::regclass);
INSERT INTO gatekeeper.fleet_replicas VALUES ('production', 'vm-fc2753qd', 5, '2027-01-01 12:05:06.611777+00', '{"subset": {"held": 64, "turn": 1798805097337732, "total": 64, "demand": 0}, "initial": {"held": 50, "turn": 1798805097337732, "total": 50, "demand": 0}}');
INSERT INTO gatekeeper.fleets VALUES ('production', NULL, '{"initial": {"value": 50, "setting": 300}}');
INSERT INTO gatekeeper.migrations VALUES ('warm', 1);
INSERT INTO gatekeeper.migrations VALUES ('fleet', 1);
INSERT INTO gatekeeper.river_job VALUES (1, 'completed', 1, 17, '2027-01-01 12:05:01.795949+00', '2027-01-01 12:05:01.747908+00', '2027-01-01 12:05:01.810572+00', '2027-01-01 12:05:01.747908+00', 1, '{"definition": "columns=id%2Ctitle&params%5B1%5D=Zo%C3%AB&replica=full&table=todos&where=owner%3D%241"}', '{vm_2027_01_01T12_05_01_768113}', NULL, 'warm_shape', '{}', 'warm_1', '{}', '\x012bb2cd3c3f0bbfee5b5d1c9b798154547d4740d516736f192e646a7ab8bb0e', B'11111111');
INSERT INTO gatekeeper.river_job VALUES (2, 'cancelled', 1, 17, '2027-01-01 12:05:01.795949+00', '2027-01-01 12:05:01.747908+00', '2027-01-01 12:05:01.804485+00', '2027-01-01 12:05:01.747908+00', 1, '{"definition": "table=dropped"}', '{vm_2027_01_01T12_05_01_768113}', '{"{\"at\": \"2027-01-01T12:05:01.799624445Z\", \"error\": \"JobCancelError: 400 Bad Request: invalid table\", \"trace\": \"\", \"attempt\": 1}"}', 'warm_shape', '{}', 'warm_1', '{}', '\x8dca5d1bdb8644148ef4005c605633c7ca0213b281c58c009b680ebb80616799', B'11111111');
INSERT INTO gatekeeper.river_job VALUES (3, 'completed', 1, 17, '2027-01-01 12:05:01.795949+00', '2027-01-01 12:05:01.747908+00', '2027-01-01 12:05:01.819405+00', '2027-01-01 12:05:01.747908+00', 1, '{"definition": "table=busy"}', '{vm_2027_01_01T12_05_01_768113}', NULL, 'warm_shape', '{}', 'warm_1', '{}', '\x895e904a864fa71371b05a234b91107049b195aae8bbc6d60a79685a5ebffc96', B'11111111');
INSERT INTO gatekeeper.river_job VALUES (4, 'completed', 1, 17, '2027-01-01 12:05:01.795949+00', '2027-01-01 12:05:01.747908+00', '2027-01-01 12:05:01.83404+00', '2027-01-01 12:05:01.747908+00', 1, '{"definition": "table=slow"}', '{vm_2027_01_01T12_05_01_768113}', NULL, 'warm_shape', '{}', 'warm_1', '{}', '\x2f1c164de338d0adec80dc0eee57492337eb36a545e64d86b21596500d2e538c', B'11111111');
INSERT INTO gatekeeper.river_job VALUES (6, 'cancelled', 1, 17, '2027-01-01 12:05:02.365106+00', '2027-01-01 12:05:02.324924+00', '2027-01-01 12:05:02.384652+00', '2027-01-01 12:05:02.324924+00', 1, '{"definition": "table=dropped"}', '{vm_2027_01_01T12_05_02_340934}', '{"{\"at\": \"2027-01-01T12:05:02.374634787Z\", \"error\": \"JobCancelError: 400 Bad Request: invalid table\", \"trace\": \"\", \"attempt\": 1}"}', 'warm_shape', '{}', 'warm_2', '{}', '\x91f13ff55b37e3af97c0a731882bbabb4020ca559364b01819ddaeeccfee115c', B'11111111');
INSERT INTO gatekeeper.river_job VALUES (5, 'completed', 1, 17, '2027-01-01 12:05:02.365106+00', '2027-01-01 12:05:02.324924+00', '2027-01-01 12:05:02.40075+00', '2027-01-01 12:05:02.324924+00', 1, '{"definition": "columns=id%2Ctitle&params%5B1%5D=Zo%C3%AB&replica=full&table=todos&where=owner%3D%241"}', '{vm_2027_01_01T12_05_02_340934}', NULL, 'warm_shape', '{}', 'warm_2', '{}', '\xf5b83e7e6fff67a85bc55744745e59dda1d03742e290981f9b60b8cf373a8d85', B'11111111');
INSERT INTO gatekeeper.river_job VALUES (7, 'retryable', 1, 17, '2027-01-01 12:05:02.365106+00', '2027-01-01 12:05:02.324924+00', NULL, '2027-01-01 13:05:02.428814+00', 1, '{"definition": "table=busy"}', '{vm_2027_01_01T12_05_02_340934}', '{"{\"at\": \"2027-01-01T12:05:02.374736017Z\", \"error\": \"503 Service Unavailable\", \"trace\": \"\", \"attempt\": 1}"}', 'warm_shape', '{}', 'warm_2', '{}', '\x941f268c286448cc054e4ae516755bb44fa3c20cb26ed15c3d04022a31e82a0f', B'11111111');
INSERT INTO gatekeeper.river_job VALUES (8, 'available', 0, 17, '2027-01-01 12:05:02.365106+00', '2027-01-01 12:05:02.324924+00', NULL, '2027-01-01 12:05:09.211723+00', 1, '{"definition": "table=slow"}', '{vm_2027_01_01T12_05_02_340934}', NULL, 'warm_shape', '{}', 'warm_2', '{}', '\x366d1d2d1057e3d9f5dabc61d7d6007f6cc2313c267cd7a5b187db50ec1ec82c', B'11111111');
INSERT INTO gatekeeper.river_migration VALUES ('main', 1, '2027-01-01 12:04:56.84643+00');
INSERT INTO gatekeeper.river_migration VALUES ('main', 2, '2027-01-01 12:04:56.884665+00');
INSERT INTO gatekeeper.river_migration VALUES ('main', 3, '2027-01-01 12:04:56.993126+00');
INSERT INTO gatekeeper.river_migration VALUES ('main', 4, '2027-01-01 12:04:57.008609+00');
INSERT INTO gatekeeper.river_migration VALUES ('main', 5, '2027-01-01 12:04:57.044806+00');
INSERT INTO gatekeeper.river_migration VALUES ('main', 6, '2027-01-01 12:04:57.130081+00');
INSERT INTO gatekeeper.river_migration VALUES ('main', 7, '2027-01-01 12:04:57.1545+00');
INSERT INTO gatekeeper.river_migration VALUES ('main', 8, '2027-01-01 12:04:57.195227+00');
INSERT INTO gatekeeper.river_queue VALUES ('warm_1', '2027-01-01 12:05:01.771459+00', '{}', NULL, '2027-01-01 12:05:01.771459+00');
INSERT INTO gatekeeper.river_queue VALUES ('warm_2', '2027-01-01 12:05:02.342269+00', '{}', NULL, '2027-01-01 12:05:02.342269+00');
INSERT INTO gatekeeper.runs VALUES (1, 'http://127.0.0.1:45131', 2, 0, '', NULL, 1798805102164, 1798805101739, 1798805102165, 3, 1);
INSERT INTO gatekeeper.runs VALUES (2, 'http://127.0.0.1:45131', 2, 0, '', NULL, 1798805108339, 1798805102310, NULL, 1, 1);
INSERT INTO gatekeeper.shapes VALUES ('35a57bc880a2672b5a9f99ed576ad3be', 'table=slow', 1798805097380, 0);
INSERT INTO gatekeeper.shapes VALUES ('62e59d0b5c5a1a02d3c9e7f08e0add27', 'table=busy', 1798805097437, 0);
INSERT INTO gatekeeper.shapes VALUES ('06a5bf6584fb52c397f6ae67b16b40d2', 'table=dropped', 1798805097493, 0);
INSERT INTO gatekeeper.shapes VALUES ('2f5526180b4dea2ab98ebf050d88876b', 'columns=id%2Ctitle&params%5B1%5D=Zo%C3%AB&replica=full&table=todos&where=owner%3D%241', 1798805097560, 0);
INSERT INTO gatekeeper.totals VALUES (2, 0, 0, 1798805102165);
INSERT INTO gatekeeper.witnesses VALUES ('http://127.0.0.1:45131', '2f5526180b4dea2ab98ebf050d88876b', 'todos-1', 1798805102392);
SELECT pg_catalog.setval('gatekeeper.river_job_id_seq', 8, true);
SELECT pg_catalog.setval('gatekeeper.river_notification_id_seq', 1, false);
ALTER TABLE ONLY gatekeeper.fleet_replicas
    ADD CONSTRAINT fleet_replicas_pkey PRIMARY KEY (fleet, id);
ALTER TABLE ONLY gatekeeper.fleets
    ADD CONSTRAINT fleets_pkey PRIMARY KEY (name);
ALTER TABLE ONLY gatekeeper.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (line, version);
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
    ADD CONSTRAINT shapes_pkey PRIMARY KEY (key);
ALTER TABLE ONLY gatekeeper.witnesses
    ADD CONSTRAINT witnesses_pkey PRIMARY KEY (target, key);
CREATE UNIQUE INDEX one_open_run ON gatekeeper.runs USING btree (target) WHERE (ended_at IS NULL);
CREATE INDEX river_job_args_index ON gatekeeper.river_job USING gin (args);
CREATE INDEX river_job_kind ON gatekeeper.river_job USING btree (kind);
CREATE INDEX river_job_metadata_index ON gatekeeper.river_job USING gin (metadata);
CREATE INDEX river_job_prioritized_fetching_index ON gatekeeper.river_job USING btree (state, queue, priority, scheduled_at, id);
CREATE INDEX river_job_state_and_finalized_at_index ON gatekeeper.river_job USING btree (state, finalized_at) WHERE (finalized_at IS NOT NULL);
CREATE UNIQUE INDEX river_job_unique_idx ON gatekeeper.river_job USING btree (unique_key) WHERE ((unique_key IS NOT NULL) AND (unique_states IS NOT NULL) AND gatekeeper.river_job_state_in_bitmask(unique_states, state));
CREATE INDEX river_notification_created_at_idx ON gatekeeper.river_notification USING btree (created_at);
CREATE INDEX river_notification_topic_id_idx ON gatekeeper.river_notification USING btree (topic, id);
CREATE INDEX shapes_by_use ON gatekeeper.shapes USING btree (used_at, key);
