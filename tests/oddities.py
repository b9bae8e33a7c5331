"""Odd values, and JSON that is nearly right."""

import copy
import re

# What no reply to them may show.
INTERNALS = re.compile(
    r"Traceback|site-packages|\.py\b|<class |object at 0x|pydantic|\bSELECT |site's log"
    r"|\b[A-Z][a-z]+(?:Error|Exception)\b"
)
ODD = [
    *(None, True, False, 0, 1, -1, 1.5, 2**31, 2**63, -(10**30), 1e308, 5e-324),
    *("", " ", "null", "NaN", "Infinity", "1e999", "1e-999", "-0", "１２", "²", "1,5", "%", "_", "'", '"', "\\", "\\N"),
    *(
        "\x00",
        "\ud800",
        "é",
        "x" * 6000,
        "9" * 5000,
        "-",
        "__",
        ".",
        "pk",
        "id",
        "?",
        "[",
        "[]",
        "{}",
        "[NaN]",
        "[1,2]",
    ),
    *("0001-01-01", "9999-12-31", "0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-14:00", "2027-02-30", "24:00"),
    *("09:30+01:00", "P999999999D", "-P200000000D", "::1", "1.2.3", "fe80::1%eth0", "handle:", "a.b:c", "blog.tag:x"),
    *("vault.slot:[]", 'vault.slot:["1","x"]', "vault.slot:[null,{}]", "handle:00000000-0000-0000-0000-000000000000"),
    *([], [[]], [None], [{}], [1, "a"], ["", ""], {}, {"": ""}, {"ref": None}, {"ref": []}, {"add": None}, {"add": {}}),
    *({"add": [None]}, {"multiply": 1e308}, {"add": 1, "round": 10**9}, {"change": {"1": None}}, {"$from": 0}),
    *({"name": "..", "base64": "AA"}, {"name": "a\x00.txt", "base64": "é"}, {"name": 1, "handle": []}),
]


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def spoiled(chance, arguments):
    """The arguments with one value or name replaced, mistyped, wrapped or left out."""
    arguments = copy.deepcopy(arguments)
    holder, key = chance.choice([*places(arguments)] or [({"": None}, "")])
    value, odd, roll = holder[key], copy.deepcopy(chance.choice(ODD)), chance.random()
    if roll < 0.6:
        holder[key] = odd
    elif roll < 0.7:
        holder[key] = chance.choice([[value], str(value), str(value)[:-1], str(value).upper()])
    elif roll < 0.8:
        holder[key] = f"{value}{odd}"
    else:
        del holder[key]
        if isinstance(holder, dict) and roll < 0.95:
            holder[chance.choice([f"{key}{odd}", str(odd)])] = value
    return arguments
