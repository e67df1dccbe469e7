import json

import pytest

from history.journal.signatures import PublicKey
from tests.support.commands import run, run_json
from tests.support.histories import watch_lines
from tests.support.keys import key_pair


@pytest.fixture
def stories(recording, tmp_path, monkeypatch):
    monkeypatch.setenv("KUEUE_HISTORY_DATABASE_URL", recording("stories-0.19").url)
    monkeypatch.chdir(tmp_path)


pytestmark = pytest.mark.usefixtures("stories")


def test_the_document_is_private_signed_and_whole_and_a_breach_exits_with_3(tmp_path):
    private, public = key_pair(tmp_path, "key")
    objectives, document = tmp_path / "objectives.yaml", tmp_path / "audit.html"
    objectives.write_text("objectives:\n- clusterQueue: starved\n  maxStarved: 10s\n", "utf-16")
    told = run("audit", document, "--objectives", objectives, "--key", private, exit_code=3).stdout
    assert '"starved" with 24s' in " ".join(told.split())
    text = document.read_text()
    assert "Objectives breached" in text
    assert not any(each in text for each in ("<script", "src=", "href=", "url("))
    assert document.stat().st_mode & 0o777 == 0o600
    assert PublicKey(public.read_bytes()).made(
        (tmp_path / "audit.html.sig").read_bytes(), document.read_bytes()
    )
    assert "exists" in run("audit", document, exit_code=1).stderr

    objectives.write_text("objectives:\n- clusterQueue: starved\n  maxStarved: 60s\n")
    run("audit", "audit.json", "--objectives", objectives)
    assert json.loads((tmp_path / "audit.json").read_text())["conclusion"] == "met"
    objectives.write_text("objectives:\n- clusterQueue: starvde\n  maxStarved: 60s\n")
    assert "'starvde'" in run("audit", "-", "--objectives", objectives, exit_code=2).stderr


def test_a_bill_says_what_has_no_price(tmp_path):
    (tmp_path / "rates.csv").write_text("Resource;Price;Currency\nnvidia.com/gpu;100,5;EUR\n", "utf-8-sig")
    result = run("report", "cost", "--rates", "rates.csv", "-n", "hog")
    assert "COST (EUR)" in result.stdout
    assert "unpriced" in result.stdout
    assert "CPU-hours of flavor default (no rate)" in " ".join(result.stderr.split())
    assert "--rates" in run("report", "cost", exit_code=2).stderr
    assert "lost to evictions" in run("report", "goodput", "-n", "research").stdout


def test_a_checkpoint_that_is_unsigned_altered_or_foreign_is_refused(tmp_path):
    (private, public), (other, others_public) = key_pair(tmp_path, "ours"), key_pair(tmp_path, "theirs")
    signed, foreign = (run("checkpoint", "--key", each).stdout for each in (private, other))

    def verify(text, *keys, exit_code):
        (tmp_path / "kept").write_text(text)
        options = [word for each in keys for word in ("--public-key", each)]
        return run("verify", "--journal-only", "--checkpoint", "kept", *options, exit_code=exit_code).stdout

    assert "Each was signed" in verify(json.dumps(json.loads(signed), indent=2), public, exit_code=0)
    verify(signed + foreign, public, others_public, exit_code=0)
    assert "is not signed" in verify(signed + run("checkpoint").stdout, public, exit_code=3)
    for text in (
        signed + foreign,
        signed.replace('"takenAt":"2', '"takenAt":"3'),
        signed.replace('"seq":', '"seq":1'),
    ):
        assert "altered, or signed with another key" in " ".join(verify(text, public, exit_code=3).split())
    assert "no Ed25519 private key" in run("checkpoint", "--key", public, exit_code=2).stderr
    assert "--checkpoint" in run("verify", "--public-key", public, exit_code=2).stderr


@pytest.mark.parametrize(("namespace", "names_others"), [("research", True), ("starved", False)])
def test_a_tenants_export_verifies_and_has_nothing_of_others(tmp_path, namespace, names_others):
    run("checkpoint", "kept")
    told = run("export", "own.jsonl", "-n", namespace).stderr
    [checked] = run_json("verify", "own.jsonl", "--checkpoint", "kept")["clusters"]
    assert (checked["namespace"], checked["anchoredSeq"]) == (namespace, checked["seq"])
    assert (checked["withheld"] > 0) == names_others
    assert told.startswith(f"{checked['withheld']} entries")
    text = (tmp_path / "own.jsonl").read_text()
    objects = [json.loads(line)["object"]["metadata"] for line in watch_lines("stories-0.19")]
    assert all(
        each["uid"] in text
        for each in objects
        if each.get("namespace") == namespace and "kueue.x-k8s.io/job-uid" in each.get("labels", ())
    )
    foreign = {each["uid"]: each for each in objects if each.get("namespace", namespace) != namespace}
    assert not [
        uid for uid, each in foreign.items() if uid in text or f"{each['namespace']}/{each['name']}" in text
    ]


def test_a_whole_export_cannot_pass_for_a_tenants(tmp_path):
    header, *lines = run("export").stdout.splitlines(keepends=True)
    (tmp_path / "relabelled").write_text(header.replace("{", '{"namespace":"research",', 1) + "".join(lines))
    assert "is not of namespace research" in " ".join(run("verify", "relabelled", exit_code=3).stdout.split())
    assert "nowhere" in run("export", "-n", "nowhere", exit_code=4).stderr
    assert run("export", "-n", "", exit_code=2).stdout == ""
