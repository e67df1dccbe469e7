"""Damages watch lines at random, as an edited file or an odd controller might."""

import copy
import json

ODD_VALUES = [
    None,
    "",
    "nul\0here",
    "lone \ud800 surrogate",
    "".join(chr(0x4E00 + index * 7919 % 20000) for index in range(3000)),
    'quote" back\\slash {brace}, NULL',
    -1,
    0,
    2**31 - 1,
    2**63,
    10**400,
    1e308,
    True,
    [],
    {},
    ["text"],
    {"unexpected": {"shape": [1]}},
]
ODD_TIMES = [
    "0001-01-01T00:00:00+14:00",
    "1970-01-01T00:00:00Z",
    "1999-12-31T23:59:59Z",
    "2026-12-25T23:00:00.5Z",
    "7999-01-01T00:00:00Z",
    "9999-12-31T23:59:59-12:00",
]
ODD_WORDS = ["True", "False", "Preempted", "Evicted", "Failed", "Workload", "Pod", "1e99", "-5Ei"]


def damaged(line, chance):
    """The line with one part of its object replaced or removed. `chance` is a seeded `random.Random`."""
    parsed = json.loads(line)
    holder, key = chance.choice(list(_places(parsed["object"])))
    value = holder[key]
    if chance.random() < 0.15:
        del holder[key]
    elif isinstance(value, str) and value.startswith("2026-") and chance.random() < 0.8:
        holder[key] = chance.choice(ODD_TIMES)
    else:
        same_type = [each for each in ODD_VALUES + ODD_WORDS if type(each) is type(value)]
        holder[key] = copy.deepcopy(
            chance.choice(same_type if chance.random() < 0.8 and same_type else ODD_VALUES)
        )
    return json.dumps(parsed).encode() + b"\n"


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        if key != "managedFields":
            yield holder, key
            if isinstance(holder[key], dict | list):
                yield from _places(holder[key])
