-- The stable SQL interface. A view may gain columns at its end, and never loses, renames or retypes one.
-- This runs whenever new projections are swapped in, so each statement must be one that can be repeated.
-- A name in braces stands for a query of whole_job.py.

CREATE OR REPLACE VIEW reporting.clusters AS
SELECT name AS cluster, first_at, recorded_until, pruned_before,
       CASE WHEN recorded_until - watched_to > interval '30 seconds' THEN watched_to END AS workloads_until
FROM clusters LEFT JOIN extents ON extents.cluster = name, LATERAL (
    SELECT greatest(
               last_at,
               (SELECT max(ended_at) FROM spans WHERE spans.cluster = name AND NOT missed),
               (SELECT max(covered_to) FROM streams WHERE streams.cluster = name)
           ) AS recorded_until,
           greatest(
               workloads_watched_to,
               (SELECT covered_to FROM streams WHERE streams.cluster = name AND kind = 'Workload')
           ) AS watched_to
    OFFSET 0
) ends;

CREATE OR REPLACE VIEW reporting.workloads AS
SELECT cluster, uid, w.namespace, name, coalesce(owner_name, name) AS job, owner_kind, owner_name, owner_uid,
       nullif(local_queue, '') AS local_queue, nullif(cluster_queue, '') AS cluster_queue,
       priority, nullif(priority_class, '') AS priority_class,
       state, state_since, nullif({cause_of_workload}, '') AS cause, w.outcome,
       w.created_at, w.ended_at, deleted_at, attempt_count,
       eviction_count + (
           SELECT count(*)::integer FROM pods JOIN evictions e ON (e.victim_uid, e.cluster) = (pods.uid, pods.cluster)
           WHERE pods.workload_uid = w.uid AND pods.cluster = w.cluster
       ) AS eviction_count,
       requests, labels, annotations, {has_original} AS copy
FROM workloads w JOIN objects USING (uid, cluster);

CREATE OR REPLACE VIEW reporting.attempts AS
SELECT cluster, workload_uid, number, cluster_queue, flavors, nodes,
       queued_at, reserved_at, admitted_at, running_at, ended_at, ending, nullif(reason, '') AS reason, inferred,
       coalesce(wait_seconds, (
           SELECT date_part('epoch', CASE WHEN queued_at <= workloads_until THEN workloads_until ELSE recorded_until END - queued_at)
           FROM reporting.clusters k WHERE k.cluster = attempts.cluster
       )) AS wait_seconds
FROM attempts;

-- In these two, the rows that must be cut short have a branch of their own, so that the index serves the rest.
CREATE OR REPLACE VIEW reporting.phases AS
SELECT cluster, workload_uid, nullif(cluster_queue, '') AS cluster_queue, state, nullif({cause_of_phase}, '') AS cause,
       started_at, ended_at, tstzrange(started_at, ended_at, '[)') AS period, variant
FROM (
    SELECT cluster, workload_uid, cluster_queue, state, cause, variant, started_at, ended_at
    FROM phases JOIN reporting.clusters USING (cluster)
    WHERE (ended_at IS NULL AND started_at <= workloads_until) IS NOT TRUE
    UNION ALL
    SELECT cluster, workload_uid, cluster_queue, state, cause, variant, started_at, workloads_until
    FROM phases JOIN reporting.clusters USING (cluster)
    WHERE tstzrange(started_at, ended_at, '[)') @> tstzrange(coalesce(workloads_until, '-infinity'), NULL)
) counted;

CREATE OR REPLACE VIEW reporting.quota_usage AS
SELECT c.cluster, workload_uid, namespace, c.cluster_queue, flavor, resource, amount,
       started_at, c.ended_at, tstzrange(started_at, c.ended_at, '[)') AS period, running_from, running_to,
       {is_mirrored} AS mirrored
FROM (
    SELECT cluster, workload_uid, cluster_queue, flavor, resource, amount, running_from, running_to, started_at, ended_at
    FROM charges JOIN reporting.clusters USING (cluster)
    WHERE (started_at < pruned_before OR (ended_at IS NULL AND started_at <= workloads_until)) IS NOT TRUE
    UNION ALL
    SELECT cluster, workload_uid, cluster_queue, flavor, resource, amount, running_from, running_to, since, until
    FROM charges JOIN reporting.clusters USING (cluster), LATERAL (
        SELECT greatest(started_at, pruned_before) AS since,
               coalesce(ended_at, CASE WHEN started_at <= workloads_until THEN workloads_until END) AS until
    ) cut
    WHERE (tstzrange(started_at, ended_at, '[)') && tstzrange(NULL, coalesce(pruned_before, '-infinity'))
           OR tstzrange(started_at, ended_at, '[)') @> tstzrange(coalesce(workloads_until, '-infinity'), NULL))
        AND since < coalesce(until, recorded_until)
) c LEFT JOIN workloads w ON (w.uid, w.cluster) = (workload_uid, c.cluster);

CREATE OR REPLACE VIEW reporting.usage AS
SELECT cluster, workload_uid, namespace, cluster_queue, flavor, resource, amount, started_at, ended_at, period,
       running_from, running_to
FROM reporting.quota_usage c WHERE NOT EXISTS (
    SELECT FROM {mirrored_attempts} m WHERE (m.workload_uid, m.cluster) = (c.workload_uid, c.cluster)
        AND m.reserved_at <= c.started_at AND c.started_at < coalesce(m.ended_at, 'infinity')
);

CREATE OR REPLACE VIEW reporting.evictions AS
SELECT e.cluster, e.id, e.at, e.not_before, e.by, e.reason, e.message, e.nodes, e.actor, e.inferred,
       e.victim_uid, victim.kind AS victim_kind, e.namespace AS victim_namespace, victim.name AS victim_name,
       coalesce(victim.owner_name, victim.name) AS victim_job,
       CASE WHEN victim.kind = 'Workload' THEN e.victim_uid ELSE pod.workload_uid END AS workload_uid,
       coalesce(e.cluster_queue, (
           SELECT nullif(cluster_queue, '') FROM phases WHERE workload_uid = pod.workload_uid AND cluster = e.cluster
           ORDER BY greatest(started_at, e.at), started_at DESC LIMIT 1
       )) AS victim_queue, e.victim_priority,
       e.preemption, e.preemption_reason, e.preemptor_uid,
       coalesce(preemptor.namespace, e.preemptor_namespace) AS preemptor_namespace,
       coalesce(preemptor.name, e.preemptor_name) AS preemptor_name,
       coalesce(preemptor.owner_name, preemptor.name, e.preemptor_name) AS preemptor_job,
       coalesce(split_part(e.preemptor_path, '/', -1), (
           SELECT nullif(cluster_queue, '') FROM phases WHERE workload_uid = e.preemptor_uid AND cluster = e.cluster
           ORDER BY greatest(started_at, e.at), started_at DESC LIMIT 1
       )) AS preemptor_queue, {is_echo} AS echo
FROM evictions e
JOIN objects victim ON (victim.uid, victim.cluster) = (e.victim_uid, e.cluster)
LEFT JOIN pods pod ON (pod.uid, pod.cluster) = (e.victim_uid, e.cluster)
LEFT JOIN objects preemptor ON (preemptor.uid, preemptor.cluster) = (e.preemptor_uid, e.cluster);

CREATE OR REPLACE VIEW reporting.quota AS
SELECT cluster, name AS cluster_queue, coalesce(spec ->> 'cohortName', spec ->> 'cohort') AS cohort,
       flavor ->> 'name' AS flavor, resource ->> 'name' AS resource,
       reporting.quantity(resource ->> 'nominalQuota') AS nominal,
       reporting.quantity(resource ->> 'borrowingLimit') AS borrowing_limit,
       reporting.quantity(resource ->> 'lendingLimit') AS lending_limit,
       started_at, ended_at, tstzrange(started_at, ended_at, '[)') AS period
FROM revisions,
     jsonb_path_query(spec, '$.resourceGroups[*].flavors[*]') AS flavor,
     jsonb_path_query(flavor, '$.resources[*]') AS resource
WHERE kind = 'ClusterQueue';

CREATE OR REPLACE VIEW reporting.waits AS
SELECT cluster, workload_uid, namespace, nullif(waits.cluster_queue, '') AS cluster_queue,
       started_at, waits.ended_at, tstzrange(started_at, waits.ended_at, '[]') AS period, running_at,
       waits.outcome, {cause_of_wait} AS cause,
       date_part('epoch', coalesce(
           waits.ended_at, CASE WHEN started_at <= workloads_until THEN workloads_until ELSE recorded_until END
       ) - started_at) AS wait_seconds, {has_original} AS copy
FROM (waits JOIN reporting.clusters USING (cluster))
LEFT JOIN (SELECT cluster, uid, uid AS workload_uid, namespace FROM workloads) w USING (cluster, workload_uid)
WHERE (waits.ended_at < pruned_before) IS NOT TRUE;

-- As history.journal.coverage has it. Each span is held open for a second, since a shorter hole is none.
CREATE OR REPLACE VIEW reporting.gaps AS
WITH recorded AS (
    SELECT cluster, kind, started_at, ended_at, from_file, filtered, namespace FROM spans WHERE NOT missed
    UNION ALL
    SELECT cluster, kind, covered_from, covered_to, false, scope <> '', '' FROM streams WHERE covered_from <= covered_to
    UNION ALL
    SELECT cluster, kind, covered_from, covered_to, false, true, namespace FROM namespace_streams
    WHERE covered_from <= covered_to
), imports AS (
    SELECT cluster, unnest(range_agg(tstzrange(started_at, ended_at + interval '1s'))) AS whole
    FROM recorded WHERE from_file GROUP BY cluster
), stretched AS (
    SELECT cluster, kind, namespace, tstzrange(started_at, ended_at + interval '1s') AS span
    FROM recorded WHERE NOT from_file
    UNION ALL
    SELECT cluster, kind, namespace, tstzrange(started_at - interval '5 min', ended_at + interval '5 min 1s') * whole
    FROM recorded JOIN imports USING (cluster) WHERE from_file AND whole @> started_at
), watched AS (
    SELECT cluster, kind, lower(span) AS since, upper(span) - interval '1s' AS until,
           lead(lower(span)) OVER in_turn AS next, row_number() OVER in_turn AS turn
    FROM (SELECT cluster, kind, unnest(range_agg(span)) AS span FROM stretched GROUP BY cluster, kind) merged
    WINDOW in_turn AS (PARTITION BY cluster, kind ORDER BY span)
), found AS (
    SELECT cluster, kind, until AS started_at, next AS ended_at, 'unwatched' AS reason FROM watched
    WHERE next > until
    UNION ALL
    SELECT cluster, kind, first_at, since, 'before-recording' FROM watched w JOIN extents USING (cluster)
    WHERE turn = 1 AND since - first_at >= CASE WHEN EXISTS (
        SELECT FROM recorded r WHERE (r.cluster, r.kind) = (w.cluster, w.kind) AND NOT from_file
    ) THEN interval '30s' ELSE interval '1s' END
    UNION ALL
    SELECT cluster, kind, until, NULL, 'after-recording' FROM watched LEFT JOIN streams USING (cluster, kind)
    WHERE next IS NULL
        AND now() - until >= CASE WHEN state IN ('watching', 'absent') THEN interval '30s' ELSE interval '1s' END
    UNION ALL
    SELECT cluster, kind, first_at, NULL, 'unwatched'
    FROM extents e, unnest(ARRAY['Workload', 'ClusterQueue', 'Pod', 'Event']) AS wanted (kind)
    WHERE first_at IS NOT NULL
        AND NOT EXISTS (SELECT FROM recorded r WHERE (r.cluster, r.kind) = (e.cluster, wanted.kind))
    UNION ALL
    SELECT cluster, kind, lower(span), upper(span) - interval '1s', 'filtered' FROM (
        SELECT cluster, kind, unnest(range_agg(tstzrange(started_at, ended_at + interval '1s'))) AS span
        FROM recorded WHERE filtered GROUP BY cluster, kind
    ) merged
    UNION ALL
    SELECT DISTINCT cluster, kind, first_at, pruned_before, 'pruned' FROM extents JOIN recorded USING (cluster)
    WHERE first_at < pruned_before
), wanted AS (
    -- When each namespace was to be watched by itself.
    SELECT cluster, kind, namespace, tstzrange(min(started_at), max(ended_at)) AS during FROM (
        SELECT cluster, kind, namespace, started_at, ended_at FROM spans WHERE namespace <> ''
        UNION ALL
        SELECT cluster, kind, namespace, covered_from,
               CASE WHEN state IN ('watching', 'absent') THEN covered_to ELSE 'infinity' END
        FROM namespace_streams
    ) own GROUP BY cluster, kind, namespace HAVING min(started_at) <= max(ended_at)
)
SELECT cluster, kind, started_at, ended_at, tstzrange(started_at, ended_at, '[)') AS period, reason, NULL AS namespace
FROM found
UNION ALL
SELECT cluster, kind, lower(hole), upper(hole), hole, 'unwatched', namespace FROM wanted w, LATERAL (
    SELECT unnest(
               range_agg(exact) * multirange(during)
               - coalesce(range_agg(exact) FILTER (WHERE s.namespace IN ('', w.namespace)), '{}')
           ) AS hole
    FROM stretched s, tstzrange(lower(span), upper(span) - interval '1s') AS exact
    WHERE (s.cluster, s.kind) = (w.cluster, w.kind)
) holes WHERE upper(hole) - lower(hole) >= interval '1s';

-- See store.queries.verdicts.stored. A verdict is withheld as soon as an entry of its time arrives.
CREATE OR REPLACE VIEW reporting.verdicts AS
WITH news AS MATERIALIZED (
    SELECT cluster, least(
               (SELECT min(first_at) FROM pages WHERE pages.cluster = j.cluster AND last_seq > j.position),
               (SELECT min(observed_at) FROM journal WHERE journal.cluster = j.cluster AND seq > j.position)
           ) - interval '1 min' AS since
    FROM (SELECT cluster, min(position) AS position FROM judged GROUP BY cluster) j
)
SELECT cluster, at, CASE WHEN preemption THEN 'preemption' ELSE 'admission' END AS decision,
       workload_uid, namespace, d.cluster_queue, attempt, eviction_id,
       CASE WHEN (at >= since) IS NOT TRUE THEN verdict END AS verdict
FROM (
    SELECT a.cluster, reserved_at AS at, false AS preemption, workload_uid, namespace,
           nullif(cluster_queue, '') AS cluster_queue, number AS attempt, NULL AS eviction_id,
           hashtextextended(workload_uid || '/' || number, 0) AS key
    FROM attempts a JOIN objects o ON (o.uid, o.cluster) = (a.workload_uid, a.cluster)
    WHERE NOT labels @> '{"kueue.x-k8s.io/concurrent-admission-parent": "true"}' OR owner_kind = 'Workload'
    UNION ALL
    SELECT cluster, at, true, victim_uid, namespace, cluster_queue, attempt, id, hashtextextended(id, 0)
    FROM evictions WHERE preemption AND by = 'kueue'
) d LEFT JOIN verdicts USING (cluster, at, preemption, key) LEFT JOIN news USING (cluster);
