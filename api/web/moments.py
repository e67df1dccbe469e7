"""Times in addresses and fields. A page shows whole seconds, and reads them as it shows them."""

import re
from datetime import datetime, tzinfo

from api.web.wording import clock
from history.times import TICK, end_of_second, parse_age, parse_time


def is_relative(text: str) -> bool:
    """Whether a time counts back from now, and so is the same in every zone."""
    try:
        parse_age(text)
    except ValueError:
        return text == "now"
    return True


def parse_moment(text: str, now: datetime, zone: tzinfo) -> datetime:
    """An "As of" includes all of the second or the day that it names. One with a fraction is exact."""
    moment = parse_time(text, now, zone, end_of_day=True)
    if re.search(r"\d\d[.,]\d", text) and not is_relative(text):
        return moment
    is_a_day = moment != parse_time(text, now, zone, end_of_day=False)
    return moment - TICK if is_a_day else end_of_second(moment)


def exact_clock(moment: datetime, zone: tzinfo, *, as_of: bool = False) -> str:
    """Typed back in that zone, it is the same instant."""
    local = moment.astimezone(zone)
    is_whole = moment == end_of_second(moment) if as_of else not moment.microsecond
    # When the clocks go back, an hour comes twice.
    is_ambiguous = local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset()
    return (
        clock(moment, zone)
        + ("" if is_whole else f"{local:.%f}")
        + (local.isoformat()[-6:] if is_ambiguous else "")
    )
