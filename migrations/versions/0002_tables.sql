-- Release 0.1 goes on recording while `migrate` works, so this only adds. It may be run again.

CREATE TABLE IF NOT EXISTS set_aside (
    seq BIGINT NOT NULL,
    observed_at TIMESTAMP WITH TIME ZONE NOT NULL,
    cluster TEXT COLLATE "C" NOT NULL,
    CONSTRAINT set_aside_pkey PRIMARY KEY (seq, cluster)
);
