-- Release 0.1 goes on recording while `migrate` works, so this only adds. It may be run again.

CREATE TABLE IF NOT EXISTS set_aside (
    seq BIGINT NOT NULL,
    observed_at TIMESTAMP WITH TIME ZONE NOT NULL,
    cluster TEXT COLLATE "C" NOT NULL,
    CONSTRAINT set_aside_pkey PRIMARY KEY (seq, cluster)
);

-- Format 1 does not say when an entry was recorded, but it was before now.
INSERT INTO set_aside SELECT seq, observed_at, cluster FROM journal WHERE observed_at > now() + interval '5 minutes';

ALTER TABLE extents ADD workloads_watched_to TIMESTAMP WITH TIME ZONE;

ALTER TABLE objects RENAME gist TO essence;
ALTER TABLE objects RENAME gist_version TO essence_version;

ALTER TABLE pods ADD unknown_since TIMESTAMP WITH TIME ZONE;
CREATE INDEX pods_unknown_since ON pods (unknown_since) WHERE unknown_since IS NOT NULL;

ALTER TABLE attempts ADD wait_seconds DOUBLE PRECISION;
CREATE INDEX attempts_reserved_at ON attempts (reserved_at);

ALTER TABLE phases ADD explained_at TIMESTAMP WITH TIME ZONE, ADD variant BOOLEAN NOT NULL DEFAULT false;
ALTER TABLE phases ALTER variant DROP DEFAULT;
CREATE INDEX phases_unknown ON phases (started_at) WHERE state = 'unknown';

CREATE TABLE unknown_charges (LIKE charges);
CREATE INDEX unknown_charges_period ON unknown_charges USING gist (tstzrange(started_at, ended_at, '[)'::text));
CREATE INDEX unknown_charges_workload_uid ON unknown_charges (workload_uid);

CREATE TABLE job_revisions (
    started_at TIMESTAMP WITH TIME ZONE NOT NULL,
    ended_at TIMESTAMP WITH TIME ZONE NOT NULL,
    priority BIGINT,
    pod_count INTEGER NOT NULL,
    cluster TEXT COLLATE "C" NOT NULL,
    uid TEXT COLLATE "C" NOT NULL,
    priority_class TEXT COLLATE "C" NOT NULL,
    local_queue TEXT COLLATE "C" NOT NULL,
    labels JSONB NOT NULL,
    annotations JSONB NOT NULL,
    requests JSONB NOT NULL
);
CREATE INDEX job_revisions_uid ON job_revisions (uid);

-- The views' `period` leaves out its end, and the planner matches an index by its expression.
DROP INDEX charges_period, phases_period, revisions_period;
CREATE INDEX charges_period ON charges USING gist (tstzrange(started_at, ended_at, '[)'::text));
CREATE INDEX phases_period ON phases USING gist (tstzrange(started_at, ended_at, '[)'::text));
CREATE INDEX revisions_period ON revisions USING gist (tstzrange(started_at, ended_at, '[)'::text));
