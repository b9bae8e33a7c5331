"""The calls of ``entity_import`` with which ``test_no_leak.py`` tries to learn what is hidden."""

from itertools import product

CASE = "vault.case"
RELATIONS = ["lead", "handler", "office", "theme", "topics", "parent"]
PATHS = ["lead__alias", "lead__real_name", "office__code", "office__name", "theme__remark", "parent__summary"]
KEYS = ["id", "summary", "source", "budget", "portal_password", "lead", "office", "theme", "parent", "handler"]


def import_probes(guess, hidden_ids, values):
    """``guess`` is what the hidden texts of one world begin with."""
    secrets = [f"{guess} {rank}" for rank in (1, 10, 2, 5, 11, 12, 101, 102)]
    guesses = [*secrets, *(f"Topic 101: {text}" for text in secrets), "alpha", "Internal", *map(str, hidden_ids)]
    cells = "\n".join(f"x,{text}" for text in [*guesses, "101", "102", "an open summary", "Agent 101"])
    probes = [
        # A guess as a key, as a related row, and as the field that finds a related row.
        *({"text": f"title,{key}\n{cells}", "key": [key]} for key in KEYS),
        *({"text": f"title,{key}\n{cells}", "key": ["title", key], "create": True} for key in KEYS[1:]),
        {"text": f"summary,title\n{cells}", "key": ["title"]},
        *({"text": f"title,{name}\n{cells}", "create": True} for name in RELATIONS),
        *({"text": f"title,Of\n{cells}", "create": True, "columns": {"Of": path}} for path in PATHS),
        *(
            {"rows": [{name: {"ref": f"{CASE}:10"} if name == "parent" else 10, "title": "x"}], "key": [name]}
            for name in RELATIONS
        ),
        # A right guess at a stored value would count as unchanged.
        *(
            {"text": f"id,title,{name}\n{pk},case {pk},{cell}", "dry_run": True}
            for name, pk in product(["summary", "source", "portal_password"], (101, 102))
            for cell in ("", f"{guess} {pk}", f"{guess} 5")
        ),
        *({"text": f"id,{name}\n103,{text}"} for name in RELATIONS for text in ("", secrets[0], secrets[1], "12")),
        *({"rows": [{"id": pk, **each} for pk in (101, 103)]} for each in values),
        *({"text": f"id,{header}\n102,1"} for header in ("sourc", "Budget", "payments", "Real name")),
        {"text": "Nothing,known\n1,2", "day_first": True, "decimal_comma": True},
        {"file": "<stored>"},
    ]
    return [
        *({"type": CASE, **probe} for probe in probes),
        *({"type": "vault.agent", "text": f"alias,{key}\n{cells}", "key": [key]} for key in ("real_name", "id")),
        {"type": "vault.topic", "text": f"name,remark\n{cells}", "key": ["remark"]},
        {"type": "auth.user", "text": f"first_name,password\n{cells}", "key": ["password"]},
    ]
