"""Two worlds differ only in what is hidden from a clerk. Every tool must give the clerk the same replies in both.

To cover a new tool or argument, add its calls to ``PROBES``. ``<0>`` and the like in a call stand for the handles that
``build`` returns. If a reply has something that differs in every run, add its pattern to ``VARYING``.
"""

import json
import random
import re
from contextlib import contextmanager
from io import BytesIO
from itertools import product
from pathlib import Path
from zipfile import ZipFile

import pytest
from django.apps import apps
from django.contrib.auth.models import Permission, User
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection, transaction
from django.db.models import Q

from handrail import HandleStore, entities, jobs
from handrail.entities.catalogue import entity_delete, entity_export, entity_load
from tests.entities.imports.leak_probes import import_probes
from tests.exports import browser_of, content, fetch
from tests.vault.exposures import vault_exposed
from tests.vault.models import Agent, Case, Clue, Office, Payment, Topic
from tests.wire import WIRE, ok, run

MARKER = "qqmarker"
GUESS = f"alpha {MARKER}"
"""What the hidden texts of the first world begin with."""
CASE, AGENT, TOPIC, USER = "vault.case", "vault.agent", "vault.topic", "auth.user"
OPEN, SEALED, LED_IN_SECRET, PLAIN = 102, 101, 103, 104
# The first world's covert, classified and unlisted rows; the second's; no row; a topic that the form does not offer.
HIDDEN_IDS = [10, 11, 12, 210, 211, 212, 777, 150]
DRAFT, CONFLICT, SEALED_SINCE, HIDDEN_SINCE, ROOTS = (f"<{n}>" for n in range(5))
CHANGES = [f"<change{n}>" for n in range(9)]
VARYING = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{4}-\d\d-\d\dT[\d:.]+|/upload/[^/]+")


@contextmanager
def undone():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


WORLDS = {}
"""The handles, rows and files of each world that has been built."""


@pytest.fixture(autouse=True, scope="module")
def _worlds():
    """Forget the worlds, since another module's tests may give the content types new ids."""
    WORLDS.clear()


def build(first, root, clerk):
    """Fill the database, and return the handles that the clerk holds. A world is made once, and copied after that."""
    if first not in WORLDS:
        with undone():
            handles = make(first, root, clerk)
            tables = [model for model in apps.get_models(include_auto_created=True) if is_in_a_world(model)]
            rows = [row for model in tables for row in model._base_manager.all()]
            scans = Case.objects.exclude(scan="").values_list("scan", flat=True)
            WORLDS[first] = handles, rows, {name: Path(default_storage.path(name)).read_bytes() for name in scans}
    handles, rows, files = WORLDS[first]
    with connection.constraint_checks_disabled():
        for row in rows:
            row.save_base(raw=True)
    for name, data in files.items():
        Path(default_storage.path(name)).write_bytes(data)
    return handles


def is_in_a_world(model):
    return model is User or (model._meta.app_label in ("admin", "handrail", "vault") and not model._meta.proxy)


def make(first, root, clerk):
    covert, classified, unlisted = (10, 11, 12) if first else (210, 211, 212)

    def secret(rank):
        """The worlds sort their secrets in opposite orders."""
        return f"{GUESS} {rank}" if first else f"omega {MARKER} {999 - rank}"

    for pk in (101, 102):
        Office.objects.create(pk=pk, name=f"Office {pk}", code=secret(pk))
        Agent.objects.create(pk=pk, alias=f"Agent {pk}", real_name=secret(pk))
        Topic.objects.create(pk=pk, name=f"Topic {pk}", remark=secret(pk))
    Topic.objects.create(pk=150, name="Internal", remark=secret(150), unlisted=True)
    Office.objects.create(pk=covert, name=secret(1), code=secret(1), covert=True)
    Topic.objects.create(pk=covert, name=secret(1), covert=True)
    for pk, flag in ((covert, "covert"), (classified, "classified"), *([(13, "covert"), (14, "classified")] * first)):
        Agent.objects.create(pk=pk, alias=secret(pk), **{flag: True})
        hidden = Case.objects.create(pk=pk, title=secret(pk), lead_id=101 if first else 102, **{flag: True})
        hidden.topics.add(101 if first else 102)
    for model, name in ((Office, "code"), (Topic, "name"), (Agent, "alias"), (Case, "title")):
        model.objects.create(pk=unlisted, covert=True, unlisted=True, **{name: secret(12)})

    for pk in (SEALED, OPEN, LED_IN_SECRET, PLAIN, 105, 106):
        case = Case.objects.create(
            pk=pk,
            title=f"case {pk}",
            sealed=pk == SEALED,
            summary=secret(pk) if pk == SEALED else "an open summary",
            source=secret(pk),
            portal_password=secret(pk),
            budget=pk if first else 1000 - pk,
            handler_id=101 if first else 102,
            lead_id={LED_IN_SECRET: covert, 105: classified, 106: unlisted, PLAIN: None}.get(pk, 101 + pk % 2),
            office_id=secret(1 if pk == LED_IN_SECRET else 101 + pk % 2),
            theme_id=covert if pk == LED_IN_SECRET else 101 + pk % 2,
            parent_id={OPEN: SEALED, LED_IN_SECRET: covert, 105: classified}.get(pk),
        )
        case.topics.add(*([101, 102] if pk != PLAIN else []), *([covert, unlisted, 150] if first else []))
        for number in (1, 2):
            Clue.objects.create(pk=pk * 10 + number, case=case, text=f"Clue {number}", informant=secret(number))
    for pk, name, text in ((OPEN, "open", "A scan"), (covert, "covert", secret(1)), (classified, "shut", secret(2))):
        default_storage.delete(name)
        Case.objects.filter(pk=pk).update(scan=default_storage.save(name, ContentFile(text)))
    Clue.objects.create(pk=covert, case_id=OPEN, text=secret(1), covert=True)
    Payment.objects.create(pk=covert, case_id=OPEN if first else SEALED, payee=secret(1))
    User.objects.update(password=secret(1))

    def drafted(pk, **values):
        handle = ok(clerk, "entity_load", type=CASE, id=pk)["entity"]
        for field, value in values.items():
            ok(clerk, "field_set_value", entity=handle, field=field, value=value)
        return handle

    handles = {
        DRAFT: drafted(LED_IN_SECRET, title="New", lead=101, office=101, topics=[102], clues={"remove": [1031]}),
        CONFLICT: drafted(PLAIN, lead=101, office=101, topics=[101]),
        SEALED_SINCE: drafted(106, summary="Ours"),
        HIDDEN_SINCE: drafted(105, title="Ours"),
        ROOTS: ok(root, "entity_load", type=CASE, id=covert)["entity"],
    }
    colleague = {
        PLAIN: {"lead": covert, "office": covert, "topics": {"add": [102, covert]}, "source": secret(2)},
        106: {"sealed": True, "summary": secret(2)},
        105: {"covert": True, "title": secret(2)},
        OPEN: {"title": "Case two", "budget": 5 if first else 6, "clues": {"change": {1021: {"informant": secret(0)}}}},
    }
    edits = [
        (clerk, 106, {"summary": "Later sealed"}),
        (clerk, OPEN, {"theme": 102, "topics": [101]}),
        (clerk, SEALED, {"lead": 101, "topics": []}),
        *((root, pk, values) for pk, values in colleague.items()),
        (root, covert, {"title": secret(5)}),
        (root, SEALED, {"summary": secret(5), "lead": classified}),
    ]
    for name, (user, pk, values) in zip(CHANGES, edits, strict=True):
        handles[name] = ok(user, "entity_save", entity=f"{CASE}:{pk}", values=values)["change"]
    if first:
        ok(root, "entity_save", entity=f"{CASE}:{OPEN}", values={"source": secret(3)})
    return handles


PATHS = {
    CASE: [
        *("title", "summary", "source", "budget", "portal_password", "covert", "lead", "handler", "handler_id"),
        *("office", "office__code", "office__name", "theme", "theme__name", "theme__remark", "topics", "topics__name"),
        *("topics__remark", "lead__alias", "lead__real_name", "handler__alias", "parent", "parent__title"),
        *("parent__summary", "children", "clues", "clues__informant", "payments", "lead__cases__title", "id"),
        *("sourc", "lead__real_nam"),
    ],
    AGENT: ["alias", "real_name", "cases", "cases__title", "cases__summary", "cases__budget", "handled", "id"],
    TOPIC: ["name", "remark", "unlisted", "cases", "cases__title", "themed", "id"],
    USER: ["password", "logentry__object_repr"],
}
RELATIONS = {"lead", "handler", "handler_id", "office", "theme", "topics", "parent", "children", "clues", "payments"}
RELATIONS |= {"cases", "handled", "themed", "id"}
ON_A_RELATION = [("", 101), ("__in", HIDDEN_IDS), ("__pk__lt", 100), ("__isnull", True)]
ON_A_VALUE = [("__icontains", "alpha"), ("__lt", 200)]
CASES = [f"{CASE}:{pk}" for pk in (OPEN, SEALED, LED_IN_SECRET, 10, 11, 777)]
ENTITIES = [*CASES, DRAFT, CONFLICT, SEALED_SINCE, HIDDEN_SINCE, ROOTS]
ENTITIES += [f"{AGENT}:101", f"{AGENT}:11", f"{TOPIC}:101", "vault.office:101", "vault.clue:1021", f"{USER}:101"]
FIELDS = ["title", "summary", "source", "portal_password", "lead", "office", "topics", "parent", "clues", "payments"]
ELSEWHERE = [(f"{AGENT}:101", "real_name"), (f"{TOPIC}:101", "remark"), (f"{USER}:101", "password")]
ENTITY_FIELDS = [*product([*CASES[:4], DRAFT, CONFLICT, SEALED_SINCE], FIELDS), *ELSEWHERE]
VALUES = [
    {"title": "Changed"},
    {"summary": f"{GUESS} 101"},
    {"source": f"{GUESS} 102"},
    {"budget": {"add": 1}},
    {"topics": []},
    {"topics": [101, 102]},
    {"lead": 102},
    {"lead": None},
    {"office": 102},
    {"clues": {"add": [{"text": "New", "informant": "x"}]}},
    {"clues": {"add": [{"text": "New"}]}},
    {"payments": {"remove": [10]}},
    *({field: 12} for field in ("lead", "office", "theme", "parent")),
    *({"topics": {verb: [pk]}} for verb in ("add", "remove") for pk in (12, 150)),
    {"topics": {"remove": [10]}},
    {"clues": {"remove": [10]}},
    {"clues": {"change": {"10": {"text": "x"}}}},
]
FILTERS = [
    (kind, {path + lookup: value})
    for kind, paths in PATHS.items()
    for path in paths
    for lookup, value in (ON_A_RELATION if path in RELATIONS else ON_A_VALUE)
]
COMPARED = [
    *product(
        ["title", "summary"], ["summary", "source", "lead__alias", "theme__name", "parent__summary", "parent__title"]
    ),
    *product(["parent__title", "children__title"], ["parent__summary", "children__summary"]),
    ("id", "budget"),
    ("id", "lead__id"),
    ("id", "parent__id"),
]
# The open titles and summaries sort between the first world's secrets and the second's.
FILTERS += [(CASE, {left + lookup: {"field": right}}) for left, right in COMPARED for lookup in ("__lt", "__gte")]
FILTERS += [(CASE, {"lead": {"field": other}}) for other in ("handler", "lead")]
FILTERS += [(AGENT, {"cases__title__lt": {"field": "cases__summary"}}), (USER, {"id": "me"})]


def combined(kind, chance, depth):
    """Return a filter of and, or and not over this type's probes."""
    lookups = [filters for owner, filters in FILTERS if owner == kind and is_allowed(filters)]
    if not depth:
        return chance.choice(lookups) | (chance.choice(lookups) if chance.random() < 0.3 else {})
    operator = chance.choice(["and", "or", "or", "not", "not"])
    inner = [combined(kind, chance, chance.randrange(depth)) for _ in range(2)]
    return {operator: inner[0] if operator == "not" else inner}


# These are refused outright, which would leave the rest of a combined filter untried.
HIDDEN_PATHS = r"source|budget|password|covert|handle|office__[cn]|remark|real_nam|clues|payments|sourc|unlisted"


def is_allowed(filters):
    return not re.search(HIDDEN_PATHS, str(filters))


FILTERS += [
    *((kind, {"not": filters}) for kind, filters in FILTERS if is_allowed(filters)),
    *((kind, combined(kind, random.Random(seed), 3)) for seed, kind in enumerate([CASE, CASE, AGENT, TOPIC] * 15)),
    (CASE, {"or": [{"summary__icontains": "alpha"}, {"title": "case 104"}]}),
    (CASE, {"topics__name__icontains": "alpha", "topics__in": HIDDEN_IDS}),
    (CASE, {"lead__alias__isnull": True}),
    (CASE, {"topics__name": None}),
]
COLUMNS = PATHS | {CASE: [*PATHS[CASE], "lead__id", "theme__label", "children__summary", "topics__cases__lead"]}
SEARCHES = ["alpha", "omega", "101", "102", "1", "open", "Internal", '"Agent 101"']
TYPES = [*PATHS, "vault.office", "vault.clue", "vault.ofice"]
CHOSEN_ROWS = [
    *({"type": CASE, "filters": filters} for kind, filters in FILTERS[::4] if kind == CASE),
    *({"type": CASE, "all": True, "expect_count": count} for count in range(8)),
    *({"type": CASE, "all": True, "dry_run": dry_run} for dry_run in (True, False)),
    *({"entities": [CASES[0], entity]} for entity in ENTITIES),
]

PROBES = {
    "entity_types": [{"search": search} for search in ("", "case", "office", "alpha")],
    "entity_describe": [*({"type": kind} for kind in TYPES), *({"entity": entity} for entity in ENTITIES)],
    "entity_list": [
        *({"type": kind} for kind in TYPES),
        *({"type": kind, "filters": filters, "fields": ["id"]} for kind, filters in FILTERS),
        *({"type": kind, "search": search, "fields": ["id"]} for kind in PATHS for search in SEARCHES),
        *({"type": kind, "fields": [path]} for kind, paths in COLUMNS.items() for path in paths),
        *(
            {"type": kind, "order": [path], "limit": 2, "fields": ["id"], "cursor": None}
            for kind, paths in PATHS.items()
            for path in paths
        ),
    ],
    "entity_load": [
        *({"type": kind, "id": str(pk)} for kind in TYPES for pk in (101, 102, 103, 104, *HIDDEN_IDS)),
        *({"entity": entity} for entity in ENTITIES),
        *(
            {"entity": f"{kind}:{pk}", "include": [path]}
            for kind, pks in ((CASE, [SEALED, LED_IN_SECRET, 105]), (AGENT, [101, 102]), (TOPIC, [101, 102]))
            for path in COLUMNS[kind]
            if path.partition("__")[0] in RELATIONS
            for pk in pks
        ),
    ],
    "entity_new": [
        *({"type": CASE, "values": values} for values in VALUES),
        *({"copy_of": entity, "include": include} for entity in ENTITIES for include in ([], ["topics", "clues"])),
        *({"copy_of": CASES[0], "include": [name]} for name in ("payments", "source", "children", "handler")),
    ],
    "file_read": [
        {"entity": entity, "field": field, "offset": 0}
        for entity in CASES
        for field in ("scan", "source", "clues.10.text", "clues.1021.informant", "payments.10.payee")
    ],
    "field_choices": [
        {"type": CASE, "field": field, "search": search}
        for field in ("lead", "handler", "office", "theme", "topics", "parent", "clues.informant", "payments.payee")
        for search in ("", "alpha", "101")
    ],
    "field_get_value": [
        {"entity": entity, "field": field, **more}
        for entity, field in ENTITY_FIELDS
        for more in ({"offset": 0, "limit": 50}, {"find": "alpha"}, {"path": "0"})
    ],
    "field_set_value": [
        {"entity": entity, "field": field, "value": value, **more}
        for entity, more in ((CASES[0], {}), (CASES[1], {}), (CONFLICT, {}), (CASES[1], {"path": "0"}))
        for values in VALUES
        for field, value in values.items()
    ],
    "field_edit_text": [
        *({"entity": entity, "field": field, "find": "alpha", "replace": "x"} for entity, field in ENTITY_FIELDS),
        {"entity": CASES[0], "field": "summary", "find": "open", "replace": "x", "all": True},
    ],
    "entity_diff": [{"entity": entity} for entity in ENTITIES],
    "entity_discard": [
        *({"entity": entity} for entity in ENTITIES),
        *({"entity": entity, "fields": [field]} for entity in (DRAFT, SEALED_SINCE) for field in FIELDS),
        {"proposal": "00000000-0000-0000-0000-000000000000"},
    ],
    "entity_save": [
        *({"entity": entity} for entity in ENTITIES),
        *({"entity": entity, "values": values} for entity in CASES[1:3] for values in VALUES),
        *({"entity": entity, "expect": expect} for entity in CASES[1:3] for expect in VALUES),
        *(
            {"entity": entity, side: {field: f"{GUESS} 1"}}
            for entity, field in ELSEWHERE
            for side in ("values", "expect")
        ),
    ],
    "entity_update_many": [
        *({"type": CASE, "filters": {"id__lt": 103}, "values": values, "dry_run": True} for values in VALUES),
        *({"type": CASE, "entities": [entity], "values": {"title": "x"}} for entity in ENTITIES),
        *({"type": CASE, "filters": {f"{path}__icontains": "alpha"}, "values": {"title": "x"}} for path in PATHS[CASE]),
        *({"type": CASE, "all": True, "expect_count": count, "values": {"title": "x"}} for count in range(6)),
        *(
            {"type": CASE, "entities": [entity], "values": {field: {"find": find, "replace": "x"}}, "dry_run": True}
            for entity, field, find in product(CASES[:2], FIELDS[:5], ("alpha", "open"))
        ),
    ],
    "entity_delete": [
        *({"entity": entity, "dry_run": dry_run} for entity in ENTITIES for dry_run in (True, False)),
        *({"dry_run": True} | chosen for chosen in CHOSEN_ROWS),
    ],
    "entity_action": [
        *({"action": name, "entities": [entity], "inputs": {}} for entity in ENTITIES for name in ("count", "cont")),
        *({"action": "count"} | chosen for chosen in CHOSEN_ROWS),
    ],
    "entity_import": import_probes(GUESS, HIDDEN_IDS, VALUES),
    "entity_export": [
        *({"type": kind} for kind in TYPES),
        *({"type": CASE, "format": ending} for ending in ("xlsx", "json")),
        *({"type": kind, "filters": filters, "fields": ["id"]} for kind, filters in FILTERS[::20]),
        *({"type": CASE, "search": search, "fields": ["id"]} for search in SEARCHES[:2]),
        *({"type": CASE, "fields": [path]} for path in PATHS[CASE] if "__" in path),
        *(
            {"type": CASE, "order": [path], "limit": 2, "fields": ["id"]}
            for path in ("summary", "lead__alias", "theme")
        ),
    ],
    "entity_history": [
        *({"entity": entity, "limit": limit} for entity in ENTITIES for limit in (1, 10)),
        {"since": "2000-01-01T00:00:00Z"},
    ],
    "entity_undo": [
        *({"change": change} for change in CHANGES),
        *({"changes": [change], "skip_conflicts": True, "dry_run": dry} for change in CHANGES for dry in (True, False)),
    ],
    "file_upload_link": [{}],
    "handle_read": [{"handle": handle, "offset": 0, "limit": 500} for handle in (DRAFT, CONFLICT, ROOTS, "<stored>")],
    "run_steps": [
        {
            "steps": [
                {"tool": "entity_load", "arguments": {"type": CASE, "id": str(pk)}},
                {"tool": "entity_diff", "arguments": {"entity": {"$from": f"0.{path}"}}},
            ],
            "dry_run": dry_run,
        }
        for pk in (OPEN, SEALED, 10)
        for path in ("entity", "entity.source", "values.source", "values.summary", "values.lead.real_name")
        for dry_run in (True, False)
    ],
}
PROBES["entity_aggregate"] = [
    *({"type": kind} for kind in TYPES),
    *({"type": kind, "filters": filters} for kind, filters in FILTERS[::25]),
    *({"type": kind, "search": search} for kind in PATHS for search in SEARCHES[:3]),
    *(
        {"type": kind, **question}
        for kind, paths in PATHS.items()
        for path in paths
        for question in (
            {"group_by": [path], "order": ["-count"], "limit": 3},
            {"totals": {"all": {"count": path}, "different": {"count_distinct": path}}},
            {"totals": {"it": {"max": path}}, "group_by": ["id"], "order": ["it"]},
        )
    ),
    {"type": CASE, "group_by": ["topics__name", "lead"], "totals": {"it": {"count": "lead__cases__summary"}}},
]
PROBES["entity_search"] = [{"query": search, "types": types} for search in SEARCHES[:3] for types in (None, [CASE])]
PROBES["search"] = [{"query": search} for search in SEARCHES[:3]]
PROBES["fetch"] = [{"id": entity} for entity in ENTITIES if ":" in entity]
for paged in ("field_choices", "entity_history"):
    PROBES[paged] += [probe | {"offset": 1} for probe in PROBES[paged]]
# A job's result is the reply of one of these, to the same user.
ROW_TOOLS = [tool for tool in entities.TOOLS if tool not in jobs.TOOLS]
for read in (tool.name for tool in ROW_TOOLS if tool.operation == "read"):
    PROBES[read].append(PROBES[read][0] | {"cursor": "part:0:0:"})


def file_behind(user, url):
    """Return all the text of an export. A workbook is an archive, whose other parts have the time."""
    data = content(fetch(browser_of(User.objects.get(pk=user.pk)), url))
    if data.startswith(b"PK"):
        with ZipFile(BytesIO(data)) as parts:
            data = b"".join(parts.read(name) for name in parts.namelist() if name.startswith("xl/"))
    return data.decode()


def reply(user, tool, arguments):
    """All that a caller gets, and its cursor."""
    with undone():
        outcome = run(user, tool, **arguments)
        if outcome.ok and tool is entity_export:
            outcome.outputs["file"] = file_behind(user, outcome.outputs["url"])
    assert outcome.ok or outcome.category != "runtime", (arguments, outcome.message)
    if outcome.ok and tool is entity_delete:
        # Like the admin's confirmation page, it counts all that would go. The labels are of visible rows alone.
        outcome.outputs["rows"] = [label for kind in outcome.outputs["rows"] for label in kind["labels"]]
    parts = [outcome.outputs, outcome.hints] if outcome.ok else [outcome.category, outcome.details().get("errors")]
    text = json.dumps([outcome.ok, outcome.message, outcome.meta, *parts])
    return VARYING.sub("…", text), outcome.ok and outcome.outputs.get("cursor")


def replies(tool, first, root, clerk, caller):
    found = []
    with undone():
        handles = build(first, root, clerk) | {"<stored>": HandleStore(clerk).store("A text")}
        for probe in PROBES[tool.name]:
            arguments = json.loads(re.sub(r"<\w+>", lambda name: handles[name[0]], json.dumps(probe)))
            text, cursor = reply(caller, tool, arguments)
            while cursor and "cursor" in probe:
                more, cursor = reply(caller, tool, arguments | {"cursor": cursor})
                text += more
            found.append(text)
    return found


@pytest.fixture
def users(db, settings):
    settings.HANDRAIL = {"SITE_URL": "https://example.org"}
    root = User.objects.create_superuser("root", pk=101)
    clerk = User.objects.create_user("clerk", pk=102, is_staff=True)
    own = Q(content_type__app_label="vault", content_type__model__in=["agent", "case", "clue", "topic"])
    clerk.user_permissions.set(Permission.objects.filter(own | Q(codename__in=["view_user", "change_user"])))
    with vault_exposed():
        yield root, clerk


@pytest.mark.parametrize("tool", ROW_TOOLS, ids=lambda tool: tool.name)
def test_no_reply_shows_hidden_data_or_depends_on_it(tool, users):
    root, clerk = users
    probes = PROBES.get(tool.name, [])
    assert probes, f"Add probes for {tool.name}."
    arguments = {*tool.definition(WIRE).input_schema.get("properties", ())} - {"idempotency_key"}
    assert {name for probe in probes for name in probe} == arguments
    one, other = (replies(tool, first, root, clerk, clerk) for first in (True, False))
    assert any(text.startswith("[true") for text in one), "No probe gets as far as a result."
    leaks = [
        f"{probe}\n    {here}\n    {there}"
        for probe, here, there in zip(probes, one, other, strict=True)
        if here != there or (MARKER in here and MARKER not in str(probe))
    ]
    assert not leaks, f"{len(leaks)} leaks:\n" + "\n".join(leaks)


@pytest.mark.parametrize("tool", entities.RESEARCH_TOOLS, ids=lambda tool: tool.name)
def test_no_reply_of_a_research_tool_does(tool, users):
    root, clerk = users
    one, other = (replies(tool, first, root, clerk, clerk) for first in (True, False))
    assert one == other
    assert any(text.startswith("[true") for text in one)
    assert MARKER not in "".join(one)


@pytest.mark.parametrize("guess", [10, 11, 102])
def test_a_guess_at_a_hidden_related_row_is_a_conflict(users, guess):
    root, clerk = users
    build(True, root, clerk)
    outcome = run(clerk, "entity_save", entity=f"{CASE}:{LED_IN_SECRET}", expect={"lead": guess})
    assert outcome.category == "input"


def test_a_hidden_row_that_the_form_offers_can_be_chosen_and_is_still_not_shown(users):
    root, clerk = users
    build(True, root, clerk)
    values = {"lead": 11, "office": 10, "theme": 10, "parent": 10, "topics": {"add": [10]}}
    steps = [
        {"tool": "field_set_value", "arguments": {"entity": CASES[0], "field": field, "value": value}}
        for field, value in values.items()
    ]
    handle = {"entity": {"$from": "0.entity"}}
    steps += [{"tool": tool, "arguments": handle} for tool in ("entity_diff", "entity_save", "entity_history")]
    text, _ = reply(clerk, "run_steps", {"steps": steps})
    assert text.startswith("[true")
    assert "(hidden from you)" in text
    assert MARKER not in text


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("pk", [OPEN, SEALED, LED_IN_SECRET, PLAIN])
def test_a_saved_copy_holds_nothing_that_the_original_hides(users, first, pk):
    root, clerk = users
    build(first, root, clerk)
    # New rows all get one id, so only one clue can be copied.
    Clue.objects.filter(pk=pk * 10 + 2).delete()
    handle = ok(clerk, "entity_new", copy_of=f"{CASE}:{pk}", include=["topics", "clues"])["entity"]
    ok(clerk, "entity_save", entity=handle)
    copy = Case.objects.get(pk=900)
    assert [clue.text for clue in copy.clues.all()] == ["Clue 1"]
    assert (copy.budget, copy.handler, copy.payments.count()) == (0, None, 0)
    assert {topic.pk for topic in copy.topics.all()} <= {101, 102}
    assert {copy.lead_id, copy.theme_id, copy.parent_id, copy.office and copy.office.pk} <= {None, 101, 102}
    assert MARKER not in str([copy.summary, copy.source, copy.portal_password, *copy.clues.values()])


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_an_exports_reply_does_have_the_secrets_for_a_user_who_may_see_them(users, ending):
    root, clerk = users
    build(True, root, clerk)
    assert MARKER in reply(root, entity_export, {"type": CASE, "format": ending})[0]


def test_the_probes_do_find_the_secrets_for_a_user_who_may_see_them(users, monkeypatch):
    root, clerk = users
    monkeypatch.setitem(PROBES, "entity_load", PROBES["entity_load"][:4])
    one, other = (replies(entity_load, first, root, clerk, root) for first in (True, False))
    assert one != other
    assert any(MARKER in text for text in one)
