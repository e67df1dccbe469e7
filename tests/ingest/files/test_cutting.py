"""Cutting files into records, whatever their form."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import tracemalloc
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from history.errors import HistoryError
from ingest.files import RefusedFileError
from ingest.files.cutting.prompts import PROMPT_DAMAGE
from ingest.files.records import TOO_DEEP, TOO_LARGE, TOO_MUCH, Record
from tests.support.files import as_lines, as_list, as_pretty, as_yaml, cut, pieces_of

AWKWARD = {
    "text": 'a "quote", a \\, [{ é \N{ROCKET}\n- not: an item\n---\n',
    "time": "2026-03-01T12:00:00Z",
    "lookalikes": ["True", "no", "007", "12e3", "", "null", "1.0"],
    "values": [0, -12, 1.5, True, None, {}, [], {"items": [1]}],
}
PODS = [
    {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"pod-{n}"}, "spec": AWKWARD} for n in range(4)
]
BARE = [{"metadata": each["metadata"], "spec": each["spec"]} for each in PODS]
FORMS = {
    "lines": as_lines(PODS),
    "documents": as_pretty(*PODS),
    "documents on one line": as_lines(PODS).replace(b"\n", b""),
    "list": as_pretty(as_list(PODS), ensure_ascii=False),
    "list with tabs": as_pretty(as_list(PODS), indent="\t"),
    "list on one line": as_lines([as_list(PODS)]),
    "two lists": as_pretty(as_list(PODS[:1]), as_list([]), as_list(PODS[1:])),
    "array": as_pretty(PODS),
    "array on one line": as_lines([PODS]),
    "array of lists": as_pretty([as_list(BARE[:2], "PodList"), as_list(PODS[2:])]),
    "kind before items": as_pretty({"kind": "PodList", "apiVersion": "v1", "items": BARE}),
    "kind after items": as_pretty(as_list(BARE, "PodList")),
    "yaml documents": as_yaml(*PODS),
    "yaml documents with no separator": b"".join(map(as_yaml, PODS)),
    "yaml list": b"# saved by hand\n---\n" + as_yaml(as_list(PODS)),
    "yaml lists with no separator": as_yaml(as_list(PODS[:2]))
    + as_yaml(as_list([]))
    + as_yaml(as_list(PODS[2:])),
    "yaml kind after items": as_yaml(as_list(BARE, "PodList")),
    "yaml sequence": as_yaml(PODS),
    "yaml indented list": b"kind: List\nitems:\n"
    + b"".join(b"  " + each for each in as_yaml(PODS).splitlines(True)),
    "yaml in flow style": b"---\n" + as_pretty(as_list(PODS), ensure_ascii=False),
}
SAVED = {
    "gzip": gzip.compress,
    "gzip in two members": lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:]),
    "xz": lzma.compress,
    "bzip2": bz2.compress,
    "bom": lambda data: codecs.BOM_UTF8 + data,
    "powershell": lambda data: data.replace(b"\n", b"\r\n").decode().encode("utf-16"),
    "big-endian and gzip": lambda data: gzip.compress(
        codecs.BOM_UTF16_BE + data.decode().encode("utf-16-be")
    ),
    "utf-16 with no bom": lambda data: data.decode().encode("utf-16-le"),
    "blank lines": lambda data: b"\n \n" + data + b"\n\n",
    "pasted": lambda data: b"```\n" + data + b"```\n",
    "with kubectl's warning": lambda data: b"Warning: This version is deprecated. Use v1beta2.\n" + data,
    "no last newline": bytes.rstrip,
}


def nested(depth):
    return json.loads(
        '{"kind": "Deep", "apiVersion": "v1", "a":' + "[" * (depth - 1) + "]" * (depth - 1) + "}"
    )


def line_of(data, text):
    return data[: data.index(text)].count(b"\n") + 1


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_records_however_it_arrives(form):
    for most in (1, 7, 2**20):
        assert cut(FORMS[form], most) == (PODS, [])


@pytest.mark.parametrize("saved", SAVED)
def test_compression_and_encoding_make_no_difference(saved):
    for form in ("lines", "list", "yaml list"):
        for most in (7, 2**20):
            assert cut(SAVED[saved](FORMS[form]), most) == (PODS, [])


def test_a_log_that_was_rotated_by_truncation_is_not_taken_for_utf_32():
    assert cut(b"\0" * 99 + FORMS["lines"])[0][-3:] == PODS[1:]


def test_joined_files_may_each_have_a_byte_order_mark():
    for form in ("lines", "list", "yaml list"):
        assert cut((codecs.BOM_UTF8 + FORMS[form]) * 2) == (PODS * 2, [])


@pytest.mark.parametrize(
    "form", ["lines", "documents", "list", "list with tabs", "array", "kind after items"]
)
@pytest.mark.parametrize(
    "spoilt", [b'"pod-1', b"\0\0", b'"pod-1"}', b'{"pod-1": 1', b'"pod-1"\nWarning: x\n']
)
def test_damaged_json_costs_only_its_record_and_names_its_first_line(form, spoilt):
    data = FORMS[form].replace(b'"pod-1"', spoilt)
    records, damage = cut(data, 50)
    assert [each for each in records if each in PODS] == [PODS[0], *PODS[2:]]
    assert len(records) == 3
    above = 0 if form == "lines" else 2 if form == "kind after items" else 4
    assert damage[0].line == line_of(FORMS[form], b"pod-1") - above


def test_a_file_may_begin_in_the_middle_of_a_line():
    records, damage = cut(FORMS["lines"][30:])
    assert (records, [each.line for each in damage]) == (PODS[1:], [1])


def test_damage_in_a_list_on_one_line_says_that_the_rest_is_lost():
    records, (damage,) = cut(FORMS["list on one line"].replace(b'"pod-2"', b"?") + FORMS["lines"])
    assert records == PODS[:2] + PODS
    assert "rest of this List" in damage.reason


@pytest.mark.parametrize("form", ["yaml documents", "yaml list", "yaml sequence"])
def test_damaged_yaml_costs_only_its_record(form):
    records, damage = cut(FORMS[form].replace(b"pod-1", b"{secret: ]"))
    assert records == [PODS[0], *PODS[2:]]
    assert damage == [(line_of(FORMS[form], b"pod-1") - 3, "the record is not valid YAML")]


@pytest.mark.parametrize("form", ["lines", "documents", "list", "list on one line", "yaml list"])
def test_a_file_that_is_cut_short_keeps_its_whole_records_and_no_part_of_the_last(form):
    records, damage = cut(FORMS[form][: FORMS[form].index(b"pod-2") + 4])
    assert (records, len(damage)) == (PODS[:2], 1)


@pytest.mark.parametrize("write", [lambda items: as_lines(items), as_pretty, lambda items: as_yaml(*items)])
def test_a_record_may_be_nested_200_deep_and_no_more(write):
    brackets_in_text = {"kind": "Flat", "apiVersion": "v1", "a": ['\\"[{' * 300, "\\", *[{}] * 300]}
    records, damage = cut(write([nested(200), nested(201), brackets_in_text]))
    assert records == [nested(200), brackets_in_text]
    assert [each.reason for each in damage] == [TOO_DEEP]


@pytest.mark.parametrize(("start", "rest"), [(b'{"a":', "lines"), (b"kind: ", "yaml list")])
def test_nesting_without_end_is_refused(start, rest):
    assert cut(start + b"[" * 300_000 + b"\n" + FORMS[rest]) == (PODS, [(1, TOO_DEEP)])


@pytest.mark.parametrize("form", ["lines", "list", "yaml list"])
def test_a_record_over_16_mib_is_refused_and_the_rest_kept(form):
    records, damage = cut(FORMS[form].replace(b"pod-1", b"x" * 2**24))
    assert (records, [each.reason for each in damage]) == ([PODS[0], *PODS[2:]], [TOO_LARGE])


def test_a_record_just_under_16_mib_is_read():
    records, damage = cut(FORMS["lines"].replace(b"pod-1", b"x" * (2**24 - 1000)))
    assert (len(records), damage) == (4, [])


def test_yaml_aliases_work_until_they_explode():
    assert cut(b"kind: &k A\napiVersion: *k\na: &a {b: 2026-03-01T12:00:00Z}\nc: [*a]\n")[0] == [
        {"kind": "A", "apiVersion": "A", "a": {"b": AWKWARD["time"]}, "c": [{"b": AWKWARD["time"]}]}
    ]
    levels = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(30))
    assert cut(f"kind: &a0 boom\n{levels}".encode()) == ([], [(1, TOO_MUCH)])


DENSE = b'{"kind": "Pod", "apiVersion": "v1", "a": [' + b"{}," * 5_000_000 + b"{}]}\n"
ALIASES = (
    b"kind: A\na: &a [" + b"{}," * 1000 + b"]\nb: &b [" + b"*a," * 70 + b"]\nc: [" + b"*b," * 70 + b"]\n"
)


@pytest.mark.parametrize(
    "data",
    [DENSE, b'{"ts": 1, "msg": "m"}\n' + DENSE, b'{"events": [' + DENSE + b"]}", ALIASES],
    ids=["json", "log", "envelope", "aliases"],
)
def test_a_record_of_more_values_than_an_api_server_holds_is_refused_before_it_is_built(data):
    tracemalloc.start()
    try:
        damage = cut(data)[1]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert TOO_MUCH in damage[0].reason
    assert peak < 150 * 2**20


@pytest.mark.parametrize(("blank", "cause"), [("\N{NO-BREAK SPACE}", "no-break spaces"), ("\t", "tabs")])
def test_yaml_that_is_indented_with_other_blanks_says_so(blank, cause):
    records, damage = cut(as_yaml(PODS[0]).replace(b"\n  ", f"\n{blank}".encode()))
    assert (records, [cause in each.reason for each in damage]) == ([], [True])


def test_commas_in_text_are_no_values():
    pod = PODS[0] | {"spec": '{[,"' * 500_000}
    assert cut(as_lines([pod])) == ([pod], [])


@pytest.mark.parametrize(("word", "truth"), [("True", True), ("YES", True), ("on", True), ("No", False)])
def test_yamls_other_spellings_count_only_where_a_field_is_true_or_false(word, truth):
    [record], _ = cut(f"kind: A\napiVersion: v1\nsuspend: {word}\nname: {word}\nstatus: {word}\n".encode())
    assert (record["suspend"], record["name"], record["status"]) == (truth, word, str(truth))


@pytest.mark.parametrize("form", ["list", "lines", "yaml list", "yaml documents"])
@pytest.mark.parametrize(
    "prompt", ["$ ", "ana@box:~/work$ ", "[root@box ~]# ", "(venv) ana@mac src % ", "PS C:\\Users> "]
)
def test_a_shell_prompt_is_named_and_costs_no_record(form, prompt):
    command = f"{prompt}kubectl get pods -A\n".encode()
    records, damage = cut(command + FORMS[form] + command + FORMS[form] + prompt.encode())
    assert records == PODS * 2
    assert [each.reason for each in damage] == [PROMPT_DAMAGE] * 3


@pytest.mark.parametrize("write", [as_pretty, lambda whole: as_lines([whole]), as_yaml])
def test_a_list_is_never_held_whole(write):
    data = write(as_list([PODS[0] | {"spec": "x" * 20_000}] * 500))
    tracemalloc.start()
    try:
        count = sum(isinstance(each, Record) for each in pieces_of(io.BytesIO(data)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 500
    assert peak < len(data) / 4


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (b"NAME    QUEUE   ADMITTED   AGE\njob-a   main    True       5m\n", "table from kubectl.*-o json"),
        ("Warning: old\r\nLAST SEEN   TYPE\r\n".encode("utf-16"), "table from kubectl.*-o json"),
        (b"Name:         job-a\nNamespace:    team\nKind:         Workload\n", "kubectl describe.*-o json"),
        (b"PK\x03\x04\x14\0\n", "unzip"),
        (
            gzip.compress(b"dump.json".ljust(257, b"\0") + b"ustar".ljust(255, b"\0") + FORMS["lines"]),
            "tar -xf",
        ),
        (b"\x28\xb5\x2f\xfd\x24", "zstd -dc"),
        (b"name,queue\njob-a,main\n", "kubectl get .*-o json"),
        (b"\0" * 3_000_000, "kubectl get .*-o json"),
        (b'{"level":"info","ts":1,"msg":"m"}\r' * 3, "end in CR alone"),
        (b"2026-03-01T12:00:00Z\tINFO\tsetup\tStarting\r" * 3, "end in CR alone"),
        (b'{"kueueHistoryExport":2}\n', "newer release"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_of_another_sort_is_refused_with_what_to_run(data, advice):
    with pytest.raises(RefusedFileError, match=advice):
        cut(data)


@settings(max_examples=150)
@given(st.sampled_from(sorted(FORMS)), st.data())
def test_no_change_to_a_file_makes_cutting_crash_or_hang(form, data):
    text = FORMS[form]
    for _ in range(data.draw(st.integers(1, 3))):
        start, size = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 40))
        marks = st.sampled_from([*(bytes([each]) for each in b'{}[]",:-\n\\*&\xff'), b"items:\n", b"---\n"])
        text = text[:start] + b"".join(data.draw(st.lists(marks, max_size=3))) + text[start + size :]
    with suppress(HistoryError):
        assert len(list(pieces_of(io.BytesIO(text)))) <= len(text)
