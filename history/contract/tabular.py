"""Answers as CSV, in which text stays text when a spreadsheet opens it."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, get_args

import msgspec
from msgspec import inspect

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", *"\uff1d\uff0b\uff0d\uff20")
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\t\n"}


def to_csv(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def items_to_csv(item_type: type, items: Iterable[Any]) -> str:
    """A column for each field, so that the header never varies. Nested names are joined by dots."""
    paths = list(_paths(inspect.type_info(item_type)))
    rows = ([_follow(item, path) for path in paths] for item in msgspec.to_builtins(list(items)))
    return to_csv([".".join(path) for path in paths], rows)


def page_to_csv(page_type: type, page: Any) -> str:
    [items] = [field.type for field in msgspec.structs.fields(page_type) if field.name == "items"]
    return items_to_csv(get_args(items)[0], page.items)


def _paths(shape: inspect.Type, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    options = shape.types if isinstance(shape, inspect.UnionType) else (shape,)
    struct = next((each for each in options if isinstance(each, inspect.StructType)), None)
    if struct is None:
        yield above
        return
    for field in struct.fields:
        yield from _paths(field.type, (*above, field.encode_name))


def _follow(value: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        value = value.get(key) if value else None
    return value


def _cell(value: Any) -> Any:
    if isinstance(value, datetime):
        value = msgspec.to_builtins(value)
    if isinstance(value, bool | dict | list):
        value = msgspec.json.encode(value).decode()
    if not isinstance(value, str):
        return value
    is_formula = value.startswith(_FORMULA_STARTS) or value.lstrip().startswith(_FORMULA_STARTS)
    return ("'" if is_formula else "") + value.translate(_CONTROLS)
