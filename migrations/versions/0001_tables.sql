-- store/schema.py says what each table is for. A released revision is never edited.

CREATE TABLE clusters (
    name TEXT COLLATE "C" NOT NULL,
    identity TEXT COLLATE "C",
    head_seq BIGINT NOT NULL,
    head_link BYTEA NOT NULL,
    CONSTRAINT clusters_pkey PRIMARY KEY (name)
);

CREATE TABLE journal (
    seq BIGINT NOT NULL,
    subject BIGINT NOT NULL,
    change BIGINT NOT NULL,
    observed_at TIMESTAMP WITH TIME ZONE NOT NULL,
    cluster TEXT COLLATE "C" NOT NULL,
    link BYTEA NOT NULL,
    body BYTEA NOT NULL,
    CONSTRAINT journal_pkey PRIMARY KEY (cluster, seq)
);
CREATE INDEX journal_subject ON journal (subject, change);

CREATE TABLE pruned (
    first_seq BIGINT NOT NULL,
    pruned_by BIGINT NOT NULL,
    cluster TEXT COLLATE "C" NOT NULL,
    digests BYTEA NOT NULL,
    CONSTRAINT pruned_pkey PRIMARY KEY (cluster, first_seq)
);

CREATE TABLE streams (
    cluster TEXT COLLATE "C" NOT NULL,
    kind TEXT COLLATE "C" NOT NULL,
    state TEXT COLLATE "C" NOT NULL,
    detail TEXT COLLATE "C" NOT NULL,
    api_version TEXT COLLATE "C" NOT NULL,
    cursors JSONB NOT NULL,
    scope TEXT COLLATE "C" NOT NULL,
    covered_from TIMESTAMP WITH TIME ZONE,
    covered_to TIMESTAMP WITH TIME ZONE,
    confirmed_at TIMESTAMP WITH TIME ZONE,
    updated_at TIMESTAMP WITH TIME ZONE NOT NULL,
    CONSTRAINT streams_pkey PRIMARY KEY (cluster, kind)
);

CREATE TABLE leases (
    cluster TEXT COLLATE "C" NOT NULL,
    holder TEXT COLLATE "C" NOT NULL,
    renewed_at TIMESTAMP WITH TIME ZONE NOT NULL,
    CONSTRAINT leases_pkey PRIMARY KEY (cluster)
);

CREATE TABLE extents (
    cluster TEXT COLLATE "C" NOT NULL,
    first_at TIMESTAMP WITH TIME ZONE,
    last_at TIMESTAMP WITH TIME ZONE,
    pruned_before TIMESTAMP WITH TIME ZONE,
    CONSTRAINT extents_pkey PRIMARY KEY (cluster)
);

CREATE TABLE spans (
    started_at TIMESTAMP WITH TIME ZONE NOT NULL,
    ended_at TIMESTAMP WITH TIME ZONE NOT NULL,
    from_file BOOLEAN NOT NULL,
    filtered BOOLEAN NOT NULL,
    cluster TEXT COLLATE "C" NOT NULL,
    kind TEXT COLLATE "C" NOT NULL
);

CREATE TABLE events (
    id BIGSERIAL NOT NULL,
    seq BIGINT NOT NULL,
    mentions BIGINT,
    first_at TIMESTAMP WITH TIME ZONE NOT NULL,
    last_at TIMESTAMP WITH TIME ZONE NOT NULL,
    count INTEGER NOT NULL,
    cluster TEXT COLLATE "C" NOT NULL,
    kind TEXT COLLATE "C" NOT NULL,
    namespace TEXT COLLATE "C" NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    reason TEXT COLLATE "C" NOT NULL,
    node TEXT COLLATE "C" NOT NULL,
    CONSTRAINT events_pkey PRIMARY KEY (id)
);
CREATE INDEX events_first_at ON events (first_at);
CREATE INDEX events_mentions ON events (mentions) WHERE mentions IS NOT NULL;
CREATE INDEX events_name ON events (name);

CREATE TABLE objects (
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    deleted_at TIMESTAMP WITH TIME ZONE,
    ended_at TIMESTAMP WITH TIME ZONE,
    gist BIGINT NOT NULL,
    gist_version BIGINT NOT NULL,
    resolved BOOLEAN NOT NULL,
    cluster TEXT COLLATE "C" NOT NULL,
    uid TEXT COLLATE "C" NOT NULL,
    api_version TEXT COLLATE "C" NOT NULL,
    kind TEXT COLLATE "C" NOT NULL,
    namespace TEXT COLLATE "C" NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    outcome TEXT COLLATE "C",
    owner_uid TEXT COLLATE "C",
    owner_api_version TEXT COLLATE "C",
    owner_kind TEXT COLLATE "C",
    owner_name TEXT COLLATE "C",
    labels JSONB NOT NULL,
    annotations JSONB NOT NULL,
    CONSTRAINT objects_pkey PRIMARY KEY (uid, cluster)
);
CREATE INDEX objects_live ON objects (kind) WHERE deleted_at IS NULL AND resolved;
CREATE INDEX objects_name ON objects (name);
CREATE INDEX objects_name_pieces ON objects USING gin (string_to_array(regexp_replace(lower(name), '(...)'::text, '\1 '::text, 'g'::text), ' '::text)) WITH (gin_pending_list_limit = 64) WHERE kind = 'Workload';
CREATE INDEX objects_owner_name ON objects (owner_name) WHERE owner_name IS NOT NULL;
CREATE INDEX objects_owner_uid ON objects (owner_uid) WHERE owner_uid IS NOT NULL;

CREATE TABLE pods (
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    unschedulable_at TIMESTAMP WITH TIME ZONE,
    scheduled_at TIMESTAMP WITH TIME ZONE,
    running_at TIMESTAMP WITH TIME ZONE,
    ended_at TIMESTAMP WITH TIME ZONE,
    priority BIGINT,
    cluster TEXT COLLATE "C" NOT NULL,
    uid TEXT COLLATE "C" NOT NULL,
    namespace TEXT COLLATE "C" NOT NULL,
    state TEXT COLLATE "C" NOT NULL,
    node TEXT COLLATE "C",
    workload_name TEXT COLLATE "C",
    workload_uid TEXT COLLATE "C",
    requests JSONB NOT NULL,
    CONSTRAINT pods_pkey PRIMARY KEY (uid, cluster)
);
CREATE INDEX pods_created_at ON pods (created_at);
CREATE INDEX pods_node ON pods (node);
CREATE INDEX pods_period ON pods USING gist (tstzrange(scheduled_at, ended_at, '[]'::text)) WHERE scheduled_at IS NOT NULL;
CREATE INDEX pods_unschedulable_at ON pods (unschedulable_at) WHERE state = 'unschedulable';
CREATE INDEX pods_workload_name ON pods (workload_name) WHERE workload_name IS NOT NULL;
CREATE INDEX pods_workload_uid ON pods (workload_uid) WHERE workload_uid IS NOT NULL;

CREATE TABLE workloads (
    created_at TIMESTAMP WITH TIME ZONE NOT NULL,
    ended_at TIMESTAMP WITH TIME ZONE,
    state_since TIMESTAMP WITH TIME ZONE NOT NULL,
    priority BIGINT,
    attempt_count INTEGER NOT NULL,
    eviction_count INTEGER NOT NULL,
    pod_count INTEGER NOT NULL,
    elastic BOOLEAN NOT NULL,
    pod_group BOOLEAN NOT NULL,
    cluster TEXT COLLATE "C" NOT NULL,
    uid TEXT COLLATE "C" NOT NULL,
    namespace TEXT COLLATE "C" NOT NULL,
    state TEXT COLLATE "C" NOT NULL,
    cause TEXT COLLATE "C" NOT NULL,
    outcome TEXT COLLATE "C",
    local_queue TEXT COLLATE "C" NOT NULL,
    cluster_queue TEXT COLLATE "C" NOT NULL,
    priority_class TEXT COLLATE "C" NOT NULL,
    usable_flavors TEXT[] COLLATE "C" NOT NULL,
    requests JSONB NOT NULL,
    CONSTRAINT workloads_pkey PRIMARY KEY (uid, cluster)
);
CREATE INDEX workloads_created_at ON workloads (created_at);
CREATE INDEX workloads_namespace ON workloads (namespace, created_at);

CREATE TABLE attempts (
    queued_at TIMESTAMP WITH TIME ZONE NOT NULL,
    reserved_at TIMESTAMP WITH TIME ZONE NOT NULL,
    admitted_at TIMESTAMP WITH TIME ZONE,
    running_at TIMESTAMP WITH TIME ZONE,
    ended_at TIMESTAMP WITH TIME ZONE,
    number INTEGER NOT NULL,
    inferred BOOLEAN NOT NULL,
    cluster TEXT COLLATE "C" NOT NULL,
    workload_uid TEXT COLLATE "C" NOT NULL,
    cluster_queue TEXT COLLATE "C" NOT NULL,
    ending TEXT COLLATE "C",
    reason TEXT COLLATE "C" NOT NULL,
    flavors TEXT[] COLLATE "C" NOT NULL,
    nodes TEXT[] COLLATE "C" NOT NULL
);
CREATE INDEX attempts_workload_uid ON attempts (workload_uid);

CREATE TABLE phases (
    started_at TIMESTAMP WITH TIME ZONE NOT NULL,
    ended_at TIMESTAMP WITH TIME ZONE,
    cluster TEXT COLLATE "C" NOT NULL,
    workload_uid TEXT COLLATE "C" NOT NULL,
    cluster_queue TEXT COLLATE "C" NOT NULL,
    state TEXT COLLATE "C" NOT NULL,
    cause TEXT COLLATE "C" NOT NULL
);
CREATE INDEX phases_period ON phases USING gist (tstzrange(started_at, ended_at, '[]'::text));
CREATE INDEX phases_workload_uid ON phases (workload_uid);

CREATE TABLE waits (
    started_at TIMESTAMP WITH TIME ZONE NOT NULL,
    ended_at TIMESTAMP WITH TIME ZONE,
    running_at TIMESTAMP WITH TIME ZONE,
    cluster TEXT COLLATE "C" NOT NULL,
    workload_uid TEXT COLLATE "C" NOT NULL,
    cluster_queue TEXT COLLATE "C" NOT NULL,
    outcome TEXT COLLATE "C" NOT NULL,
    cause TEXT COLLATE "C" NOT NULL
);
CREATE INDEX waits_period ON waits USING gist (tstzrange(started_at, ended_at, '[]'::text));
CREATE INDEX waits_workload_uid ON waits (workload_uid);

CREATE TABLE charges (
    started_at TIMESTAMP WITH TIME ZONE NOT NULL,
    ended_at TIMESTAMP WITH TIME ZONE,
    running_from TIMESTAMP WITH TIME ZONE,
    running_to TIMESTAMP WITH TIME ZONE,
    amount DOUBLE PRECISION NOT NULL,
    cluster TEXT COLLATE "C" NOT NULL,
    workload_uid TEXT COLLATE "C" NOT NULL,
    cluster_queue TEXT COLLATE "C" NOT NULL,
    flavor TEXT COLLATE "C" NOT NULL,
    resource TEXT COLLATE "C" NOT NULL
);
CREATE INDEX charges_period ON charges USING gist (tstzrange(started_at, ended_at, '[]'::text));
CREATE INDEX charges_workload_uid ON charges (workload_uid);

CREATE TABLE evictions (
    at TIMESTAMP WITH TIME ZONE NOT NULL,
    not_before TIMESTAMP WITH TIME ZONE,
    attempt INTEGER,
    victim_priority BIGINT,
    preemptor_priority BIGINT,
    inferred BOOLEAN NOT NULL,
    preemption BOOLEAN NOT NULL,
    cluster TEXT COLLATE "C" NOT NULL,
    id TEXT COLLATE "C" NOT NULL,
    victim_uid TEXT COLLATE "C" NOT NULL,
    namespace TEXT COLLATE "C" NOT NULL,
    by TEXT COLLATE "C" NOT NULL,
    reason TEXT COLLATE "C" NOT NULL,
    message TEXT COLLATE "C" NOT NULL,
    actor TEXT COLLATE "C",
    cluster_queue TEXT COLLATE "C",
    preemption_reason TEXT COLLATE "C",
    preemptor_path TEXT COLLATE "C",
    victim_path TEXT COLLATE "C",
    preemptor_uid TEXT COLLATE "C",
    preemptor_job_uid TEXT COLLATE "C",
    preemptor_namespace TEXT COLLATE "C",
    preemptor_name TEXT COLLATE "C",
    nodes TEXT[] COLLATE "C" NOT NULL
);
CREATE INDEX evictions_at ON evictions (at);
CREATE INDEX evictions_preemptor_uid ON evictions (preemptor_uid);
CREATE INDEX evictions_victim_uid ON evictions (victim_uid);

CREATE TABLE revisions (
    started_at TIMESTAMP WITH TIME ZONE NOT NULL,
    ended_at TIMESTAMP WITH TIME ZONE,
    number INTEGER NOT NULL,
    inferred BOOLEAN NOT NULL,
    cluster TEXT COLLATE "C" NOT NULL,
    uid TEXT COLLATE "C" NOT NULL,
    kind TEXT COLLATE "C" NOT NULL,
    namespace TEXT COLLATE "C" NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    manager TEXT COLLATE "C" NOT NULL,
    actor TEXT COLLATE "C",
    spec JSONB NOT NULL,
    labels JSONB NOT NULL,
    annotations JSONB NOT NULL,
    conditions JSONB NOT NULL
);
CREATE INDEX revisions_kind ON revisions (kind, namespace, name);
CREATE INDEX revisions_period ON revisions USING gist (tstzrange(started_at, ended_at, '[]'::text));
CREATE INDEX revisions_uid ON revisions (uid);

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' AND TG_TABLE_NAME = 'journal' AND current_setting('kueue_history.pruning', true) = 'on' THEN
        RETURN NULL;
    END IF;
    RAISE EXCEPTION '% is append-only: % is refused', TG_TABLE_NAME, TG_OP
        USING HINT = 'Remove old history with kueue-history prune.';
END $$;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON journal
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON pruned
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
