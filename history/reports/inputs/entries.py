"""YAML and CSV as entries of text with their lines, so that no parser guesses a value's type."""

import csv
import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

import yaml

from history.contract.question import plain
from history.errors import UsageError
from history.yaml_errors import not_valid_yaml

T = TypeVar("T")

MOST_CHARACTERS = 2**16


class Field(NamedTuple):
    line: int
    # As it was written.
    name: str
    text: str

    def read(self, parse: Callable[[str], T]) -> T:
        try:
            return parse(self.text)
        except ValueError as error:
            raise UsageError(f"line {self.line}, {self.name}: {error}") from None


class InputRow(NamedTuple):
    line: int
    fields: list[Field]

    def by_name(self, name_of: Callable[[str], str | None], known: str) -> dict[str, Field]:
        """`name_of` takes a `plain` name. A field that is empty is left out."""
        found: dict[str, Field] = {}
        for field in self.fields:
            if (name := name_of(plain(field.name))) is None:
                raise UsageError(f"line {field.line}: unknown key {field.name!r}; the keys are {known}")
            if name in found:
                raise UsageError(f"line {field.line}: {field.name!r} is given twice")
            found[name] = field
        return {name: field for name, field in found.items() if field.text}


@contextmanager
def named(source: str) -> Iterator[None]:
    """Says which file or parameter an error is in."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{source}: {error}") from None


def check_size(text: str) -> None:
    if len(text) > MOST_CHARACTERS:
        raise UsageError(f"it has over {MOST_CHARACTERS:,} characters")


def read_yaml(text: str, list_name: str) -> tuple[InputRow, list[InputRow]]:
    """A mapping of settings, one of which is a list of entries. The list may also stand alone."""
    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(not_valid_yaml(error, text)) from None
    if root is None:
        raise UsageError("it is empty")
    if isinstance(root, yaml.SequenceNode):
        return InputRow(1, []), [_entry(_pairs(each), _line(each)) for each in root.value]
    pairs = _pairs(root)
    lists = [value for key, value in pairs if plain(key.value) == list_name]
    if lists[1:]:
        raise UsageError(f"line {_line(lists[1])}: {list_name!r} is given twice")
    if lists and not isinstance(lists[0], yaml.SequenceNode):
        raise UsageError(f"line {_line(lists[0])}: {list_name} must be a list, with a dash before each entry")
    settings = _entry([(key, value) for key, value in pairs if plain(key.value) != list_name], 1)
    return settings, [_entry(_pairs(each), _line(each)) for found in lists for each in found.value]


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _pairs(node: yaml.Node) -> list[tuple[yaml.Node, yaml.Node]]:
    if not isinstance(node, yaml.MappingNode) or not all(isinstance(key.value, str) for key, _ in node.value):
        raise UsageError(f"line {_line(node)}: expected keys with values, as in `key: value`")
    return list(node.value)


def _entry(pairs: list[tuple[yaml.Node, yaml.Node]], line: int) -> InputRow:
    fields = []
    for key, value in pairs:
        if not isinstance(value.value, str):
            raise UsageError(
                f"line {_line(key)}: {key.value!r} is unknown, or takes one value and has several"
            )
        is_null = value.value in ("~", "null") and not getattr(value, "style", None)
        fields.append(Field(_line(key), key.value, "" if is_null else value.value.strip()))
    return InputRow(line, fields)


def read_table(text: str, names: Mapping[str, str], needed: set[str]) -> tuple[str, list[InputRow]] | None:
    """With its separator. The header is the first row that has the `needed` names. None if there is none."""
    for separator in ",;\t|":
        rows = _rows(text, separator)
        for _, header in rows:
            if needed <= {names.get(plain(cell)) for cell in header}:
                return separator, [_row(line, header, cells) for line, cells in rows if cells != header]
    return None


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells) and not cells[0].startswith("# "):
            yield reader.line_num, cells


def _row(line: int, header: list[str], cells: list[str]) -> InputRow:
    for name, cell in zip([*header, *[""] * len(cells)], cells, strict=False):
        if cell and not name:
            raise UsageError(f"line {line}: {cell!r} has no column. Is there a separator inside a value?")
    return InputRow(
        line, [Field(line, name, cell) for name, cell in zip(header, cells, strict=False) if name]
    )
