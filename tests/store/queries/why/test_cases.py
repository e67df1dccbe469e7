"""Causes that public bug reports and Kueue's source tell of, and the recordings lack."""

import re
from datetime import datetime, timedelta

import pytest

from history.contract.decisions.evictions import EVICTIONS
from tests.support.explaining import cause, kinds, why
from tests.support.histories import RECORDINGS, Recorded
from tests.support.postgres import scratch_database

CASES = RECORDINGS.parent / "cases"


@pytest.fixture(scope="module")
def case(postgres_url, tmp_path_factory):
    """Call it with a case's files. Each is a cluster of its own, in one database."""
    with scratch_database(postgres_url) as url:
        recorded = Recorded(url, tmp_path_factory.mktemp("cases"))

        def load(*names):
            paths = [path for name in names for path in CASES.glob(f"{name}.*")]
            return recorded.load(*paths, cluster=names[0])

        yield load
        recorded.database.close()


@pytest.mark.parametrize(
    ("name", "subject", "kind", "words"),
    [
        ("second-pass-failed", "speech/asr-pretrain", "second-pass", "topology.* h100-flex short of 32 GPUs"),
        ("rejected-check-hidden", "ranking/ctr-train", "admission-check-rejected", "budget-gate .*CC-4471"),
        (
            "check-failure-message-lost",
            "diffusion/unet-finetune",
            "admission-check",
            "flex-start .*Max nodepool",
        ),
        ("job-failure-message-lost", "etl/nightly-merge", "job-failed", "DeadlineExceeded"),
        (
            "victim-never-releases-quota",
            "search/index-rebuild",
            "preemption",
            "because search/embed-backfill, which",
        ),
        ("topology-label-missing", "llm/sft-run", "topology", "no Node .* has the label example.com/rack"),
        ("preemption-loop", "ads/bid-model", "preemption-loop", "feed/rank-model: each .* the other 3 times"),
        (
            "gpu-shortage-buried",
            "serving/llm-decode-0",
            "insufficient-resource",
            "node: 12 nodes are short of GPUs$",
        ),
        (
            "karpenter-verdict-cut-off",
            "billing/invoice-run-0",
            "no-scale-up",
            "limits of NodePool batch-spot",
        ),
        ("backoff-in-dump", "nlp/bert-distil", "backoff", "before retry 3"),
        (
            "long-pending-in-dump",
            "recsys/two-tower",
            "quota",
            "is waiting because Kueue found it 4 GPUs short",
        ),
        ("missing-claim", "warehouse/loader-0", "missing-claim", "staging-data does not exist"),
        ("volume-bind-timeout", "ledger/compactor-0", "volume-binding", "node was found.* ledger-scratch"),
        ("preemption-error", "physics/deadline", "preemption-failed", "the eviction failed"),
        ("out-of-sync", "astro/survey", "out-of-sync", "did not match its job"),
        ("no-queue-name", "interns/notebook-export", "missing-queue", "names no LocalQueue"),
        ("strict-boost", "nlp/lint", "strict-fifo", "behind nlp/translate"),
        ("strict-creation", "nlp/spell", "strict-fifo", "behind nlp/summarize"),
        ("worker-eviction", "vision/segment", "evicted-on-manager", "MultiKueue manager had preempted"),
    ],
)
def test_the_cause_is_in_the_first_sentence(case, name, subject, kind, words):
    answer = why(case(name), subject)
    assert kinds(answer)[0] == kind
    assert re.search(words, answer.summary.partition(". ")[0])
    assert answer.advice


@pytest.mark.parametrize(
    ("name", "subject", "words"),
    [
        (
            "karpenter-verdict-missing",
            "analytics/shuffle-0",
            "no instance type of NodePool general has enough",
        ),
        ("autoscaler-verdict-missing", "forecast/arima-0", "are at their maximum size"),
    ],
)
def test_an_autoscalers_refusal_follows_the_schedulers(case, name, subject, words):
    answer = why(case(name), subject)
    assert kinds(answer) == ["insufficient-resource", "no-scale-up"]
    assert words in answer.summary


def test_advice_leaves_out_the_nodes_that_a_pod_was_never_meant_for(case):
    advice = why(case("gpu-shortage-buried"), "serving/llm-decode-0").advice
    assert advice == ["Request fewer GPUs, wait for Pods to finish, or add nodes."]


def test_a_backoff_in_a_dump_has_its_end(case):
    answer = why(case("backoff-in-dump"), "nlp/bert-distil")
    assert (answer.causes[0].requeue_at, answer.line) == (
        datetime.fromisoformat("2026-09-14T08:42:20Z"),
        None,
    )


def test_a_parent_was_preempted_by_whoever_preempted_its_variant(case):
    answer = why(case("variant-preempted"), "ml/sweep")
    assert kinds(answer)[0] == "quota"
    assert "preempted by ml/keynote" in cause(answer, "preempted").summary
    assert "Job sweep: lower each Pod's request of cpu from 7 to 4." in answer.advice


def test_no_priority_is_advised_where_none_would_help(case):
    answer = why(case("priority-advice"), "search/reindex")
    edits = [(edit.field, edit.after) for each in answer.causes[0].remedies for edit in each.edits]
    assert (answer.causes[0].short, edits) == (3, [("nominalQuota", 7), ("requests", 3)])
    assert answer.advice[-1].startswith("No priority helps here")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("karpenter-eviction", [("karpenter", "EvictionByEvictionAPI", "pool-general-4f2a", "scale-down")]),
        (
            "autoscaler-scale-down",
            [("cluster-autoscaler", "EvictionByEvictionAPI", "workers-07", "scale-down")],
        ),
        (
            "kubelet-rejections-by-node",
            [
                ("kubelet", reason, "worker-17", "kubelet-rejection")
                for reason in ("NodeAffinity", "UnexpectedAdmissionError", "OutOfcpu")
            ],
        ),
    ],
)
def test_those_who_run_the_nodes_evict_too(case, name, expected):
    recorded = case(name)
    found = recorded.items(EVICTIONS, cluster=name, node=expected[0][2])
    assert [
        (each.by, each.reason, *each.nodes, *kinds(why(recorded, each.victim))) for each in found
    ] == expected


def test_nothing_is_asserted_of_a_gap_but_its_bounds(case):
    recorded = case("gap-deletion", "gap-deletion-audit", "gap-deletion-later")
    ended = why(recorded, "finance/ledger")
    [period] = ended.unknown_periods
    assert ended.summary.endswith("while nothing was watching, so whether it had finished is not known.")
    assert period.since < period.until == ended.subject.deleted_at
    within = why(recorded, "finance/ledger", period.since + timedelta(minutes=1))
    assert (within.state, within.causes, within.unknown_periods[0].until) == ("unknown", [], None)
    assert within.summary == "finance/ledger has been out of sight for 1m, so its state is not known."


def test_time_on_hold_is_no_wait(case):
    recorded = case("on-hold")
    [held] = [each for each in recorded.workload("serving/cache").phases if each.state == "on-hold"]
    answer = why(recorded, "serving/cache", held.started_at + timedelta(hours=5))
    assert (kinds(answer)[0], answer.wait_seconds, answer.line) == ("on-hold", None, None)
    waited = [each.seconds for each in why(recorded, "serving/cache").waited if each.stage == "admission"]
    assert sum(waited) == pytest.approx(1 + 4)
