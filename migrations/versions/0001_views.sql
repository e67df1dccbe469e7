-- The stable SQL interface. Later revisions may add views and columns, and never remove or rename one.
CREATE SCHEMA reporting;

CREATE FUNCTION reporting.quantity(quantity text) RETURNS double precision LANGUAGE sql IMMUTABLE STRICT
RETURN (
    SELECT (part[1]::numeric * CASE
        WHEN part[2] IS NULL THEN 1
        WHEN part[2] LIKE '_i' THEN 1024::numeric ^ strpos('KMGTPE', left(part[2], 1))
        ELSE 1000::numeric ^ (strpos('num_kMGTPE', part[2]) - 4)
    END)::double precision
    FROM regexp_match(
        quantity,
        '^([+-]?(?:[0-9]{1,30}[.]?[0-9]{0,30}|[.][0-9]{1,30})(?:[eE][+-]?[0-9]{1,2})?)([KMGTPE]i|[numkMGTPE])?$'
    ) AS part
);

CREATE VIEW reporting.clusters AS
SELECT name AS cluster, first_at,
       greatest(
           last_at,
           (SELECT max(ended_at) FROM spans WHERE spans.cluster = name),
           (SELECT max(covered_to) FROM streams WHERE streams.cluster = name)
       ) AS recorded_until,
       pruned_before
FROM clusters LEFT JOIN extents ON extents.cluster = name;

CREATE VIEW reporting.workloads AS
SELECT cluster, uid, w.namespace, name, coalesce(owner_name, name) AS job, owner_kind, owner_name, owner_uid,
       nullif(local_queue, '') AS local_queue, nullif(cluster_queue, '') AS cluster_queue,
       priority, nullif(priority_class, '') AS priority_class,
       state, state_since, nullif(cause, '') AS cause, w.outcome,
       w.created_at, w.ended_at, deleted_at, attempt_count, eviction_count, requests, labels, annotations
FROM workloads w JOIN objects USING (uid, cluster);

CREATE VIEW reporting.attempts AS
SELECT cluster, workload_uid, number, cluster_queue, flavors, nodes,
       queued_at, reserved_at, admitted_at, running_at, ended_at, ending, nullif(reason, '') AS reason, inferred
FROM attempts;

CREATE VIEW reporting.phases AS
SELECT cluster, workload_uid, nullif(cluster_queue, '') AS cluster_queue, state, nullif(cause, '') AS cause,
       started_at, ended_at, tstzrange(started_at, ended_at, '[]') AS period
FROM phases;

CREATE VIEW reporting.evictions AS
SELECT e.cluster, e.id, e.at, e.not_before, e.by, e.reason, e.message, e.nodes, e.actor, e.inferred,
       e.victim_uid, victim.kind AS victim_kind, e.namespace AS victim_namespace, victim.name AS victim_name,
       coalesce(victim.owner_name, victim.name) AS victim_job,
       CASE WHEN victim.kind = 'Workload' THEN e.victim_uid ELSE pod.workload_uid END AS workload_uid,
       coalesce(e.cluster_queue, nullif(of_pod.cluster_queue, '')) AS victim_queue, e.victim_priority,
       e.preemption, e.preemption_reason, e.preemptor_uid,
       coalesce(preemptor.namespace, e.preemptor_namespace) AS preemptor_namespace,
       coalesce(preemptor.name, e.preemptor_name) AS preemptor_name,
       coalesce(preemptor.owner_name, preemptor.name, e.preemptor_name) AS preemptor_job,
       coalesce(split_part(e.preemptor_path, '/', -1), nullif(its.cluster_queue, '')) AS preemptor_queue
FROM evictions e
JOIN objects victim ON (victim.uid, victim.cluster) = (e.victim_uid, e.cluster)
LEFT JOIN pods pod ON (pod.uid, pod.cluster) = (e.victim_uid, e.cluster)
LEFT JOIN workloads of_pod ON (of_pod.uid, of_pod.cluster) = (pod.workload_uid, e.cluster)
LEFT JOIN objects preemptor ON (preemptor.uid, preemptor.cluster) = (e.preemptor_uid, e.cluster)
LEFT JOIN workloads its ON (its.uid, its.cluster) = (e.preemptor_uid, e.cluster);

CREATE VIEW reporting.usage AS
SELECT c.cluster, workload_uid, namespace, c.cluster_queue, flavor, resource, amount,
       started_at, c.ended_at, tstzrange(started_at, c.ended_at, '[]') AS period
FROM charges c LEFT JOIN workloads w ON (w.uid, w.cluster) = (workload_uid, c.cluster);

CREATE VIEW reporting.quota AS
SELECT cluster, name AS cluster_queue, coalesce(spec ->> 'cohortName', spec ->> 'cohort') AS cohort,
       flavor ->> 'name' AS flavor, resource ->> 'name' AS resource,
       reporting.quantity(resource ->> 'nominalQuota') AS nominal,
       reporting.quantity(resource ->> 'borrowingLimit') AS borrowing_limit,
       reporting.quantity(resource ->> 'lendingLimit') AS lending_limit,
       started_at, ended_at, tstzrange(started_at, ended_at, '[]') AS period
FROM revisions,
     jsonb_path_query(spec, '$.resourceGroups[*].flavors[*]') AS flavor,
     jsonb_path_query(flavor, '$.resources[*]') AS resource
WHERE kind = 'ClusterQueue';
