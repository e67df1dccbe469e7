"""Prices by resource and flavor, each with the date from which it holds."""

import re
from dataclasses import dataclass
from datetime import datetime, tzinfo
from decimal import Decimal
from typing import NamedTuple

from history.errors import UsageError
from history.reports.inputs.entries import Field, InputRow, check_size, read_table, read_yaml
from history.reports.inputs.values import has_decimal_comma, parse_date, parse_number
from history.times import EPOCH

_SPELLINGS = {
    "resource": ("resource",),
    "flavor": ("flavor", "flavour", "resourceflavor"),
    "from": ("from", "since", "date", "validfrom", "effectivefrom"),
    "price": ("price", "priceperhour", "rate"),
    "borrowedPrice": ("borrowedprice", "borrowed", "borrowedrate"),
    "currency": ("currency",),
    "note": ("note", "notes", "comment", "comments", "remark", "remarks", "description"),
}
_NAMES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_SIGNS = {"€": "EUR", "£": "GBP"}
_MONEY = re.compile(r"([A-Za-z]{3}|[$€£])?\s*([^A-Za-z]*?)\s*([A-Za-z]{3}|[$€£])?")


class Rate(NamedTuple):
    """For an hour of one unit, core or GiB. Names are in lower case, and no flavor stands for any."""

    resource: str
    flavor: str
    since: datetime
    price: Decimal
    borrowed_price: Decimal


@dataclass(frozen=True)
class Rates:
    currency: str | None = None
    # Oldest first.
    rates: tuple[Rate, ...] = ()

    def at(self, resource: str, flavor: str, moment: datetime) -> Rate | None:
        """A price for the flavor outranks one for any flavor."""
        begun = [each for each in self.rates if each.resource == resource.lower() and each.since <= moment]
        for name in (flavor.lower(), ""):
            if own := [each for each in begun if each.flavor == name]:
                return own[-1]
        return None


def read_rates(text: str, zone: tzinfo) -> Rates:
    """YAML or CSV. Raises `UsageError`, with the line."""
    check_size(text)
    # A spreadsheet begins its CSV with this, and a request passes it on.
    text = text.removeprefix("\ufeff")
    if table := read_table(text, _NAMES, {"resource", "price"}):
        (separator, entries), settings = table, {}
    elif not re.search(r"(?im)^[-\s{\[\"']*(rates|currency|resource|flavor|price|from)[\"']?\s*:", text):
        raise UsageError("found neither YAML with `rates:` nor a CSV header with `resource` and `price`")
    else:
        separator, (top, entries) = "", read_yaml(text, "rates")
        settings = top.by_name({"currency": "currency"}.get, "currency, rates")
    rows = [(each, each.by_name(_NAMES.get, ", ".join(_SPELLINGS))) for each in entries]
    # A spreadsheet's last line.
    rows = [each for each in rows if "resource" not in each[1] or each[1]["resource"].text.lower() != "total"]
    if not rows:
        raise UsageError("it has no rate")
    prices = [row[name] for _, row in rows for name in ("price", "borrowedPrice") if name in row]
    currency = _currency(
        [row["currency"] for row in (settings, *(row for _, row in rows)) if "currency" in row], prices
    )
    commas = separator == ";" or any(has_decimal_comma(each.text) for each in prices)
    rates: dict[tuple[str, str, datetime], Rate] = {}
    for entry, row in rows:
        rate = _rate(entry, row, zone, commas=commas)
        if rates.setdefault(rate[:3], rate) != rate:
            raise UsageError(f"line {entry.line}: {rate.resource} already has another price from that date")
    return Rates(currency, tuple(sorted(rates.values(), key=lambda each: each.since)))


def _rate(entry: InputRow, row: dict[str, Field], zone: tzinfo, *, commas: bool) -> Rate:
    for name in ("resource", "price"):
        if name not in row:
            raise UsageError(f"line {entry.line}: it has no {name}")

    def amount(text: str) -> Decimal:
        return parse_number(_split(text)[1], among_commas=commas)

    flavor = row["flavor"].read(_name) if "flavor" in row and row["flavor"].text != "*" else ""
    since = row["from"].read(lambda text: parse_date(text, zone)) if "from" in row else EPOCH
    price, borrowed = (each.read(amount) for each in (row["price"], row.get("borrowedPrice", row["price"])))
    return Rate(row["resource"].read(_name), flavor, since, price, borrowed)


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][-A-Za-z0-9_./]*", text):
        raise ValueError(f"{text!r} is not a name as Kubernetes writes it")
    return text.lower()


def _split(text: str) -> tuple[str, str]:
    """A price's currency, if it names one, and its amount."""
    found = _MONEY.fullmatch(text)
    return ((found[1] or found[3] or "").upper(), found[2]) if found and found[2] else ("", text)


def _currency(stated: list[Field], prices: list[Field]) -> str:
    named = [(each, each.text.upper()) for each in stated] + [(each, _split(each.text)[0]) for each in prices]
    codes = [(field, _SIGNS.get(name, name)) for field, name in named if name]
    currency = next((code for _, code in codes if code != "$"), None)
    if currency is None:
        raise UsageError("it names no currency: add `currency: USD`, or in CSV a column `currency`")
    for field, code in codes:
        if not re.fullmatch(r"[A-Z]{3}|\$", code):
            raise UsageError(f"line {field.line}: {field.text!r} is not a currency's code, such as USD")
        if code != currency and (code != "$" or currency in _SIGNS.values()):
            raise UsageError(
                f"line {field.line}: {field.text!r} is not in {currency}, and a bill has one currency"
            )
    return currency
