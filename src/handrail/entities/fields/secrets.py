"""This module decides which columns and JSON keys are secrets, and masks them.

``reveal`` is always the names that the site has exempted with ``expose(reveal=...)``.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

from django.db import models

from handrail.entities.fields.base import Field
from handrail.entities.fields.registry import adapter_of
from handrail.tools import InputError

MASK = "(secret)"
"""What is shown in place of a secret. Sent back inside a JSON value, it keeps that secret."""
EVERY_KEY = "*"
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_KINDS_OF_KEY = (
    "api|access|secret|private|priv|signing|encryption|auth|master|session|license|licence|client|consumer|app|"
    "application|account|subscription|shared|hmac|ssh|webhook|recovery|activation|otp|totp"
)
_PLAIN_KEYS = (
    "public|pub|publishable|site|sort|sorting|order|primary|foreign|natural|unique|composite|partition|shard|range|row|"
    "index|lookup|search|filter|group|cache|idempotency|dedupe?|routing|object|s3|storage|file|image|translation|i18n|"
    "message|template|field|setting|config|meta|label|title|name|type|category|parent|content|page|url|project|issue|"
    "course|product|item|event|feature|flag|external|source|date|hot|short|shortcut|music|musical"
)
_FORMS = "hash|hashed|digest|salt|encrypted|enc|value|raw|plain|text|hex|pem|json|old|new|live|test|prod|v"
# These patterns read a name as lower-case words, with one underscore between them.
_SECRET = re.compile(
    rf"""
    pass_?(word|wd|phrase|code)
    | (^|_)(pwd?|pwhash|(client|api|app)?secrets?|credentials?|({_KINDS_OF_KEY})_?keys?)(_|$)
    | (^|_)(access|refresh|auth|api|bearer|id|session)_?tokens?(_|$)
    | (^|_)(token|jwt|bearer|authorization|(db|smtp|ftp|user|admin)_?pass|(recovery|backup)_codes?)(_({_FORMS}))*$
    | ^(pass|key_(hash|digest)|hashed_key)$
    | (^|_)(auth|cookie|dsn|connection_string|(database|db|postgres|mysql|mongo(db)?|redis|broker|amqp|smtp)_ur[il])$
    | ^(?!(.*_)?({_PLAIN_KEYS})_key$).+_key$
    """,
    re.VERBOSE,
)
_ABOUT_A_SECRET = re.compile(
    r"""
    ^(is|has|use|uses|show|needs|requires?|allow|num|max|min)_
    | _(at|on|by|date|time|changed|updated|created|used|expires|expiry|expiration|ttl|lifetime|in|days|count|length
       |limit|type|kind|name|label|id|prefix|scopes?|status|policy|required|enabled|algorithm|endpoint)$
    """,
    re.VERBOSE,
)
_NEVER_SECRET = {"boolean", "integer", "number", "decimal", "date", "datetime", "time", "duration", "file", "image"}


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Return whether a name is that of a secret, as ``apiKey`` is, and not of a fact about one, as ``token_count``."""
    words = "_".join(_WORD.findall(name)).lower()
    return _SECRET.search(words) is not None and _ABOUT_A_SECRET.search(words) is None


@cache
def secret_columns(model: type[models.Model], reveal: frozenset[str] = frozenset()) -> frozenset[str]:
    """Return the names of a model's secret columns. A primary key is in every reference, so it is never one."""
    return frozenset(
        field.name
        for field in model._meta.concrete_fields
        if is_secret_key(field.name, reveal) and adapter_of(field).kind not in _NEVER_SECRET
        if not (field.is_relation or field.choices or field.primary_key or field in model._meta.pk_fields)
    )


@cache
def json_columns(model: type[models.Model]) -> frozenset[str]:
    return frozenset(field.name for field in model._meta.concrete_fields if is_json(field))


def is_json(field: Field) -> bool:
    """Return whether a field's values may have keys."""
    return adapter_of(getattr(field, "base_field", field)).kind == "json"


def revealed_in(name: str, reveal: Collection[str]) -> frozenset[str]:
    """Return the names that are revealed inside one JSON column or inline."""
    inner = {entry.removeprefix(f"{name}.") for entry in reveal if entry.startswith(f"{name}.")}
    return frozenset(inner | {EVERY_KEY} if name in reveal or EVERY_KEY in reveal else inner)


def is_secret_key(key: Any, reveal: Collection[str] = ()) -> bool:
    return isinstance(key, str) and is_secret_name(key) and key not in reveal and EVERY_KEY not in reveal


def members_of(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else dict(enumerate(value)) if isinstance(value, list) else {}


def _secret_places(value: Any, reveal: Collection[str], in_list: bool) -> dict[Any, str]:
    """Map each key or index at which ``value`` itself holds a secret to the secret's name.

    A list's item may be a named value, as headers are: ``[name, value]`` or ``{"name": name, "value": value}``.
    """
    if isinstance(value, list):
        return {1: value[0]} if in_list and len(value) == 2 and is_secret_key(value[0], reveal) else {}
    members = members_of(value)
    places = {key: key for key in members if is_secret_key(key, reveal)}
    for key, name in members.items() if in_list else ():
        if str(key).lower() in ("name", "key", "header") and is_secret_key(name, reveal):
            places |= {other: name for other in members if str(other).lower() == "value"}
    return places


def may_reach_secret(keys: Sequence[str], reveal: Collection[str]) -> bool:
    """Return whether a path into JSON values leads to a secret key, or to the value of a list's named item."""
    is_named = any(index.isdigit() and key.lower() in ("value", "1") for index, key in pairwise(keys))
    return any(is_secret_key(key, reveal) for key in keys) or (is_named and EVERY_KEY not in reveal)


def secrets_in(value: Any, reveal: Collection[str] = (), in_list: bool = False) -> Iterator[tuple[str, Any]]:
    """Yield the name and the value of each secret in a JSON value, at any depth."""
    places = _secret_places(value, reveal, in_list)
    for key, item in members_of(value).items():
        if key in places:
            yield places[key], item
        elif isinstance(item, dict | list):
            yield from secrets_in(item, reveal, isinstance(value, list))


def same_secrets(left: Any, right: Any, reveal: Collection[str]) -> bool:
    """Return whether two JSON values hold the same secrets, wherever those are."""
    return sorted(map(_text, secrets_in(left, reveal))) == sorted(map(_text, secrets_in(right, reveal)))


def masked(value: Any, reveal: Collection[str] = (), in_list: bool = False) -> Any:
    """Return a JSON value with ``MASK`` in place of each secret."""
    if not isinstance(value, dict | list):
        return value
    places, is_list = _secret_places(value, reveal, in_list), isinstance(value, list)
    shown = {key: MASK if key in places else masked(item, reveal, is_list) for key, item in members_of(value).items()}
    return [*shown.values()] if is_list else shown


def refuse_mask(value: Any) -> None:
    """Refuse, as a secret field's new value, what a read, a diff or history shows in its place."""
    if isinstance(value, str) and value.strip() in (MASK, "(set)", "(hidden)"):
        raise InputError(
            f'"{value}" only stands for a secret. Send the real value, or leave this field out to keep it.'
        )
    for item in members_of(value).values():
        refuse_mask(item)


def redacted(text: str, rows: Iterable[models.Model], reveal: frozenset[str]) -> str:
    """Return a message with ``MASK`` wherever it quotes a secret of these rows."""
    found: list[Any] = []
    for row in rows:
        found += [vars(row).get(name) for name in secret_columns(type(row), reveal)]
        for name in json_columns(type(row)):
            found += [item for _, item in secrets_in(vars(row).get(name), revealed_in(name, reveal))]
    for secret in sorted({str(item) for item in found if item}, key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", MASK, text)
    return text


def unmasked(value: Any, source: Any, reveal: Collection[str], in_list: bool = False) -> Any:
    """Return a caller's JSON value, with each ``MASK`` replaced by the secret that ``source`` has there."""
    if not isinstance(value, dict | list):
        return value
    places, stored_places = (_secret_places(each, reveal, in_list) for each in (value, source))
    stored, is_list, whole = members_of(source), isinstance(value, list), {}
    origins = _origins(members_of(value), stored, reveal) if is_list else stored
    for key, item in members_of(value).items():
        if item == MASK and key in places and places[key] == stored_places.get(key):
            whole[key] = stored[key]
        elif item != MASK or (key not in places and MASK in stored.values()):
            whole[key] = unmasked(item, origins.get(key), reveal, is_list)
        else:
            raise InputError(
                f'It is not clear which stored secret "{MASK}" stands for in {_text(key)}. Leave each secret key where '
                "you read it, and either move items or edit one item of a list at a time, or send the real value."
            )
    return [*whole.values()] if is_list else whole


def _origins(items: dict[int, Any], source: dict[int, Any], reveal: Collection[str]) -> dict[int, Any]:
    """Map the position of each item of a list to the item of ``source`` that it was read as, where that is certain."""
    before, after = (
        {at: _text(masked(item, reveal, True)) for at, item in each.items() if any(secrets_in(item, reveal, True))}
        for each in (source, items)
    )
    known = {*before.values()}
    after = {at: text for at, text in after.items() if text in known or _text(MASK) in _text(items[at])}
    # An edited item is known by its place, but only while the others stay in theirs.
    if len(before) == len(after) and sum(map(str.__ne__, before.values(), after.values())) <= 1:
        return {at: source[origin] for at, origin in zip(after, before, strict=True)}
    old, new = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
    for groups, texts in ((old, before), (new, after)):
        for at, text in texts.items():
            groups[text].append(at)
    moves = (zip(new[text], old[text], strict=True) for text in known if len(new[text]) == len(old[text]))
    return {at: source[origin] for pairs in moves for at, origin in pairs}


def _text(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)
