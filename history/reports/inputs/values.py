"""Dates and numbers as people and spreadsheets write them. What could mean two things is refused."""

import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from decimal import Decimal

_DATES = ("%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_EITHER_WAY = ("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y")
_YEARS = range(1971, 8000)


def parse_date(text: str, zone: tzinfo) -> datetime:
    """A day stands for its start."""
    readings = set()
    with suppress(ValueError):
        readings.add(datetime.fromisoformat(text.upper().replace(" UTC", "Z")))
    for date in () if readings else (*_DATES, *_EITHER_WAY, "%Y-%m-%d"):
        for time in _TIMES:
            with suppress(ValueError):
                readings.add(datetime.strptime(text, date + time).replace(tzinfo=zone))
    if len(readings) > 1:
        days = " or ".join(f"{each:%Y-%m-%d}" for each in sorted(readings))
        raise ValueError(f"{text!r} could be {days}; write it in that form")
    if not readings or (moment := readings.pop()).year not in _YEARS:
        raise ValueError(f"{text!r} is not a date such as 2026-03-01")
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)


def has_decimal_comma(text: str) -> bool:
    return bool(re.search(r",(\d{1,2}|\d{4,})(?![\d.,])|\b0,\d|\.\d{3},\d", text))


def parse_number(text: str, *, among_commas: bool = False) -> Decimal:
    """Not below 0. `among_commas` says that the file may well group thousands by dots."""
    number = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))", "", text.removeprefix("+"))
    if re.fullmatch(r"[1-9]\d{0,2}[,.]\d{3}" if among_commas else r"[1-9]\d{0,2},\d{3}", number):
        whole, part = re.split("[,.]", number)
        raise ValueError(f"{text!r} could be {whole}{part} or a fraction; write {whole}{part} or {number}0")
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", number):
        number = number.replace(",", "")
    elif re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+,\d+", number):
        number = number.replace(".", "")
    number = number.replace(",", ".")
    if not re.fullmatch(r"([0-9]{1,12}(\.[0-9]{0,20})?|\.[0-9]{1,20})([eE][-+]?[01]?[0-9])?", number):
        raise ValueError(f"{text!r} is not a number of 0 or more")
    return Decimal(number)
