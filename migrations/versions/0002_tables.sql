-- Release 0.1 goes on recording while `migrate` works, so this only adds. It may be run again.

CREATE TABLE IF NOT EXISTS set_aside (
    seq BIGINT NOT NULL,
    observed_at TIMESTAMP WITH TIME ZONE NOT NULL,
    cluster TEXT COLLATE "C" NOT NULL,
    CONSTRAINT set_aside_pkey PRIMARY KEY (seq, cluster)
);

CREATE TABLE IF NOT EXISTS blocks (
    subject BIGINT NOT NULL,
    first_seq BIGINT NOT NULL,
    last_seq BIGINT NOT NULL,
    first_at TIMESTAMP WITH TIME ZONE NOT NULL,
    last_at TIMESTAMP WITH TIME ZONE NOT NULL,
    lasting BOOLEAN NOT NULL,
    cluster TEXT COLLATE "C" NOT NULL,
    steps BYTEA NOT NULL,
    changes BYTEA NOT NULL,
    links BYTEA NOT NULL,
    body BYTEA NOT NULL,
    CONSTRAINT blocks_pkey PRIMARY KEY (subject, last_seq)
) WITH (toast_tuple_target = 8160);
-- A body is compressed already.
ALTER TABLE blocks ALTER body SET STORAGE EXTERNAL;
CREATE INDEX IF NOT EXISTS blocks_cluster ON blocks (cluster, lasting, first_at);

CREATE TABLE IF NOT EXISTS pages (
    first_seq BIGINT NOT NULL,
    last_seq BIGINT NOT NULL,
    first_at TIMESTAMP WITH TIME ZONE NOT NULL,
    last_at TIMESTAMP WITH TIME ZONE NOT NULL,
    cluster TEXT COLLATE "C" NOT NULL,
    link BYTEA NOT NULL,
    subjects BYTEA NOT NULL,
    CONSTRAINT pages_pkey PRIMARY KEY (cluster, last_seq)
) WITH (toast_tuple_target = 8160);

CREATE TABLE IF NOT EXISTS sealed_changes (key BIGINT NOT NULL, seq BIGINT NOT NULL);
CREATE INDEX IF NOT EXISTS sealed_changes_key ON sealed_changes (key);

CREATE TABLE IF NOT EXISTS retired (
    subject BIGINT NOT NULL,
    before TIMESTAMP WITH TIME ZONE NOT NULL,
    finished BOOLEAN NOT NULL,
    cluster TEXT COLLATE "C" NOT NULL,
    CONSTRAINT retired_pkey PRIMARY KEY (subject)
);

CREATE TABLE IF NOT EXISTS feeds (
    cluster TEXT COLLATE "C" NOT NULL,
    journal_seq BIGINT NOT NULL,
    archive_end BIGINT NOT NULL,
    live_end BIGINT NOT NULL,
    generation BIGINT NOT NULL,
    opened_at TIMESTAMP WITH TIME ZONE,
    published_at TIMESTAMP WITH TIME ZONE NOT NULL,
    rechecked_to TEXT COLLATE "C",
    salt BYTEA NOT NULL,
    CONSTRAINT feeds_pkey PRIMARY KEY (cluster)
);

CREATE TABLE IF NOT EXISTS feed (
    batch BIGINT NOT NULL,
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    first_at TIMESTAMP WITH TIME ZONE NOT NULL,
    last_at TIMESTAMP WITH TIME ZONE NOT NULL,
    cluster TEXT COLLATE "C" NOT NULL,
    uid TEXT COLLATE "C" NOT NULL,
    kind TEXT COLLATE "C" NOT NULL,
    namespace TEXT COLLATE "C" NOT NULL,
    body BYTEA NOT NULL
) WITH (toast_tuple_target = 8160);
ALTER TABLE feed ALTER body SET STORAGE EXTERNAL;
CREATE INDEX IF NOT EXISTS feed_batch ON feed (batch, cluster);
CREATE INDEX IF NOT EXISTS feed_uid ON feed (uid);

CREATE TABLE IF NOT EXISTS forwarders (
    name TEXT COLLATE "C" NOT NULL,
    cursor TEXT COLLATE "C",
    since TIMESTAMP WITH TIME ZONE NOT NULL,
    caught_up_at TIMESTAMP WITH TIME ZONE NOT NULL,
    lasting BOOLEAN NOT NULL,
    CONSTRAINT forwarders_pkey PRIMARY KEY (name)
);

CREATE UNLOGGED TABLE IF NOT EXISTS browser_sessions (
    id BYTEA NOT NULL,
    holder BYTEA NOT NULL,
    sealed BYTEA NOT NULL,
    expires_at TIMESTAMP WITH TIME ZONE NOT NULL,
    CONSTRAINT browser_sessions_pkey PRIMARY KEY (id)
);
-- A server may have a role that can only read. To a role that cannot read the journal, this is empty and takes no row.
CREATE OR REPLACE VIEW browser_sessions_for_readers WITH (security_barrier) AS
    SELECT * FROM browser_sessions WHERE has_table_privilege('journal'::regclass, 'SELECT') WITH CHECK OPTION;
GRANT SELECT, INSERT, DELETE ON browser_sessions_for_readers TO PUBLIC;

ALTER TABLE pruned ADD IF NOT EXISTS steps BYTEA;

ALTER TABLE streams ADD IF NOT EXISTS epoch BIGINT, ADD IF NOT EXISTS witnesses JSONB;

CREATE TABLE IF NOT EXISTS namespace_streams (
    LIKE streams,
    namespace TEXT COLLATE "C" NOT NULL,
    missed_until TIMESTAMP WITH TIME ZONE,
    CONSTRAINT namespace_streams_pkey PRIMARY KEY (cluster, kind, namespace)
);

CREATE OR REPLACE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('kueue_history.maintaining', true) = 'on'
        AND (TG_OP, TG_TABLE_NAME) IN (('DELETE', 'journal'), ('DELETE', 'blocks'), ('UPDATE', 'pages')) THEN
        RETURN NULL;
    END IF;
    -- A prune by release 0.1 would remove entries that the new projections have already read.
    IF current_setting('kueue_history.pruning', true) = 'on' THEN
        RAISE insufficient_privilege USING MESSAGE = 'this database is being upgraded, and only the newer release prunes it';
    END IF;
    RAISE EXCEPTION '% is append-only: % is refused', TG_TABLE_NAME, TG_OP
        USING HINT = 'Remove old history with kueue-history prune.';
END $$;

-- The new tables get the journal's guard, its owner and its grants.
DO $$
DECLARE
    name text;
    statement text;
BEGIN
    FOREACH name IN ARRAY ARRAY['set_aside', 'blocks', 'pages'] LOOP
        EXECUTE format(
            'CREATE OR REPLACE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON %I
                 FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()', name);
    END LOOP;
    FOREACH name IN ARRAY ARRAY['set_aside', 'blocks', 'pages', 'sealed_changes', 'retired', 'feeds', 'feed', 'forwarders',
                                'namespace_streams', 'browser_sessions', 'browser_sessions_for_readers'] LOOP
        FOR statement IN
            SELECT format('ALTER TABLE %I OWNER TO %s', name, relowner::regrole)
            FROM pg_class WHERE oid = 'journal'::regclass
            UNION ALL
            SELECT format('GRANT %s ON %I TO %s', privilege_type, name,
                          CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
            FROM pg_class, aclexplode(relacl) WHERE oid = 'journal'::regclass
        LOOP
            EXECUTE statement;
        END LOOP;
    END LOOP;
END $$;
