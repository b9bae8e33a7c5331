"""The rule for which columns and JSON keys are secrets, and the masking of the secret keys in a JSON value.

``reveal`` is always a collection of the names that the site has exempted, as ``expose(reveal=...)`` takes them.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache, lru_cache
from typing import Any

from django.db import models

from handrail.entities.fields.base import Field, adapter_of
from handrail.tools import InputError

MASK = "(secret)"
"""What is shown in place of a secret key's value. Sent back, it keeps that value."""
EVERY_KEY = "*"
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_KINDS_OF_KEY = (
    "api|access|secret|private|priv|signing|encryption|auth|master|session|license|licence|client|consumer|app|"
    "application|account|subscription|shared|hmac|ssh|webhook|recovery|activation|otp|totp"
)
_FORMS = "hash|hashed|digest|salt|encrypted|enc|value|raw|plain|text|hex|pem|json|old|new|live|test|prod|v"
# Both patterns read a name as lower-case words, with one underscore between them.
_SECRET = re.compile(
    rf"""
    pass_?(word|wd|phrase|code)
    | (^|_)(pwd?|pwhash|(client|api|app)?secrets?|credentials?|({_KINDS_OF_KEY})_?keys?)(_|$)
    | (^|_)(access|refresh|auth|api|bearer|id|session)_?tokens?(_|$)
    | (^|_)(token|jwt|bearer|authorization|(db|smtp|ftp|user|admin)_?pass|(recovery|backup)_codes?)(_({_FORMS}))*$
    | ^(pass|key_(hash|digest)|hashed_key)$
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


def secrets_in(value: Any, reveal: Collection[str] = ()) -> Iterator[tuple[str, Any]]:
    """Yield each secret key of a JSON value, at any depth, with what it holds."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        if is_secret_key(key, reveal):
            yield str(key), item
        elif isinstance(item, dict | list):
            yield from secrets_in(item, reveal)


def same_secrets(left: Any, right: Any, reveal: Collection[str]) -> bool:
    """Return whether two JSON values hold the same secrets, wherever those are."""
    return sorted(map(_text, secrets_in(left, reveal))) == sorted(map(_text, secrets_in(right, reveal)))


def masked(value: Any, reveal: Collection[str] = ()) -> Any:
    """Return a JSON value with ``MASK`` for what each secret key holds."""
    if isinstance(value, dict):
        return {key: MASK if is_secret_key(key, reveal) else masked(item, reveal) for key, item in value.items()}
    return [masked(item, reveal) for item in value] if isinstance(value, list) else value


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


def unmasked(value: Any, source: Any, reveal: Collection[str]) -> Any:
    """Return a caller's JSON value, with each ``MASK`` replaced by the secret that ``source`` has there."""
    if isinstance(value, list):
        origins = _origins(value, source if isinstance(source, list) else [], reveal)
        return [unmasked(item, origin, reveal) for item, origin in zip(value, origins, strict=True)]
    if not isinstance(value, dict):
        return value
    source, whole = source if isinstance(source, dict) else {}, {}
    for key, item in value.items():
        if item != MASK or (source.get(key) == MASK):
            whole[key] = unmasked(item, source.get(key), reveal)
        elif key in source and is_secret_key(key, reveal):
            whole[key] = source[key]
        else:
            raise InputError(
                f'It is not clear which stored secret "{MASK}" stands for in {_text(key)}. Leave each secret key where '
                "you read it, and edit one item of a list at a time, or send the secret's real value."
            )
    return whole


def _origins(items: list[Any], source: list[Any], reveal: Collection[str]) -> list[Any]:
    """Return the item of ``source`` that each item was read as, or ``None`` where that is not certain."""
    before, after = _grouped(source, reveal), _grouped(items, reveal)
    gone, edited = before.keys() - after.keys(), after.keys() - before.keys()
    edited = {text for text in edited if _text(MASK) in _text([items[position] for position in after[text]])}
    if len(gone) == len(edited) == 1:
        before[edited.pop()] = before[gone.pop()]
    origins: list[Any] = [None] * len(items)
    for text, positions in after.items():
        if len(before.get(text, ())) == len(positions):
            for position, origin in zip(positions, before[text], strict=True):
                origins[position] = source[origin]
    return origins


def _grouped(items: list[Any], reveal: Collection[str]) -> dict[str, list[int]]:
    """Return the positions of the items that have secret keys, by how those items read."""
    groups: dict[str, list[int]] = {}
    for position, item in enumerate(items):
        if any(secrets_in(item, reveal)):
            groups.setdefault(_text(masked(item, reveal)), []).append(position)
    return groups


def _text(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)
