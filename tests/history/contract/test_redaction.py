import pytest

from history.contract.redaction import Redactor, names_in, uids_in

OURS, THEIRS = "11111111-1111-1111-1111-111111111111", "22222222-2222-2222-2222-222222222222"
REDACTOR = Redactor(lambda kind, namespace: namespace == "ours", {OURS}, {THEIRS}, {"theirs"})


@pytest.mark.parametrize(
    "form",
    [
        "Preempted to accommodate a workload (UID: {uid}, JobUID: {uid}) due to prioritization",
        "Preempted workload {namespace}/job (UID: {uid}) in ClusterQueue main",
        "Preempted by {namespace}/job on node n1",
        "Preempted by pod {uid} on node n1",
        "volume is already used by {namespace}/job",
    ],
)
def test_only_another_tenants_names_and_uids_are_taken_out(form):
    own = form.format(namespace="ours", uid=OURS)
    assert REDACTOR.redact(own) == own
    redacted = REDACTOR.redact(form.format(namespace="theirs", uid=THEIRS))
    assert ("theirs" in redacted, THEIRS in redacted, "not yours to see" in redacted) == (False, False, True)


def test_a_preemptor_that_is_not_known_to_be_visible_is_hidden():
    assert "3333" not in REDACTOR.redact(
        "Preempted to accommodate a workload (UID: 3333) due to prioritization"
    )


def test_paths_resources_and_images_are_no_names():
    text = f'path /org/theirs/q, nvidia.com/gpu, image "theirs/app", theirs/app:1, theirs/job and {OURS}'
    assert (names_in(text), uids_in(text)) == ({("theirs", "job")}, {OURS})
