"""The adapters of Django's fields that hold several values or other rows: JSON, arrays and relations."""

import json
import math
import re
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

from django.db import models
from django.db.models import Model, Q

from handrail.entities.fields.base import COMPARISONS, FieldAdapter, RowTest
from handrail.entities.fields.parsing import pattern, storable, truth
from handrail.entities.fields.registry import adapter_of, register_field
from handrail.entities.fields.rows import member_ids
from handrail.entities.fields.scalars import TEXT_LOOKUPS
from handrail.entities.fields.secrets import EVERY_KEY, masked, may_reach_secret, secrets_in
from handrail.exceptions import InputError
from handrail.tools.schema.coercion import decoded

MAX_JSON_KEYS = 10


class JSONAdapter(FieldAdapter):
    kind, has_order = "json", False
    lookups = ("exact", "isnull", "icontains", "has_key", "gt", "gte", "lt", "lte")

    def encode(self, value: Any) -> Any:
        return None if value is None else json.loads(json.dumps(value, cls=self.column.encoder, allow_nan=False))

    def decode(self, data: Any) -> Any:
        return None if data is None else json.loads(json.dumps(data), cls=self.column.decoder)

    def show(self, data: Any) -> Any:
        return data

    def parse(self, sent: Any) -> Any:
        self.require_storable(sent)
        return sent

    def complete(self, sent: Any, current: Any) -> Any:
        return decoded(sent) if isinstance(current, dict | list) else sent

    def same(self, left: Any, right: Any) -> bool:
        # In Python true equals 1, and in JSON it does not.
        return json.dumps(left, sort_keys=True) == json.dumps(right, sort_keys=True)

    def filter(self, parts: Sequence[str], sent: Any, reveal: Collection[str] = ()) -> Q:
        name = self.field.name
        keys, lookup = (parts[:-1], parts[-1]) if parts and parts[-1] in self.lookups else (parts, "exact")
        if sent is None and not keys and lookup == "exact":
            return Q(**{f"{name}__isnull": True})
        reserved = self.column.get_lookups().keys() | {"in", "range", *TEXT_LOOKUPS, "regex", "iregex"}
        if len(keys) > MAX_JSON_KEYS or any(
            key in reserved or not re.fullmatch(r"[^\W\d][\w -]*|[0-9]{1,6}", key) for key in keys
        ):
            lookups = ", ".join(self.lookups)
            raise InputError(f"A JSON field takes up to {MAX_JSON_KEYS} plain keys, then one of the lookups {lookups}.")
        value = self._operand(keys, lookup, sent)
        return Q(**{"__".join([name, *parts]): value}) & self._apart_from_secrets(keys, lookup, value, reveal)

    def filter_by_row(self, parts: Sequence[str], sent: Any, reveal: Collection[str] = ()) -> RowTest | None:
        """Look for a text in objects here, since the database would also look in their secrets."""
        if not parts or parts[-1] != "icontains" or EVERY_KEY in reveal:
            return None
        keys = parts[:-1]
        path = "__".join([self.field.name, *keys])
        advice = f'Too many rows have an object in {path}. Filter by "{path}__KEY__icontains".'
        return RowTest(self._has_object(keys), lambda row: self._contains(row, keys, str(sent), reveal), advice)

    def _operand(self, keys: Sequence[str], lookup: str, sent: Any) -> Any:
        if lookup == "isnull":
            return truth(sent)
        if lookup == "exact":
            return self.parse(sent if keys else decoded(sent))
        plain = re.fullmatch(r"[\w -]+", str(sent)) if lookup == "has_key" else storable(sent)
        finite = not isinstance(sent, float) or math.isfinite(sent)
        compares = lookup in COMPARISONS
        if not plain or not finite or not isinstance(sent, str | int | float) or (compares and not keys):
            raise InputError(f"{lookup} needs one plain value here{'' if keys else ', or a key before it'}.")
        return sent if compares else pattern(str(sent))

    def _apart_from_secrets(self, keys: Sequence[str], lookup: str, value: Any, reveal: Collection[str]) -> Q:
        """Refuse a lookup that would read a secret key, or return the condition that keeps it from reading one."""
        in_list = bool(keys) and keys[-1].isdigit()
        if may_reach_secret(keys, reveal) or any(secrets_in(decoded(value), reveal, in_list)):
            raise InputError("Rows cannot be found by the value of a secret key. Filter by another key.")
        is_whole = lookup == "exact" and not (keys and isinstance(value, str))
        if EVERY_KEY in reveal or lookup in ("isnull", "has_key") or is_whole:
            return Q()
        # Databases compare an object as its text, which has the values of its secret keys.
        return ~self._has_object(keys)

    def _has_object(self, keys: Sequence[str]) -> Q:
        """Return the condition that the value under these keys may be an object, or a list with one."""
        path = "__".join([self.field.name, *keys])
        if not keys:
            return Q(**{f"{path}__isnull": False})
        is_list = Q(**{f"{path}__istartswith": "["})
        has_pair = Q() if keys[-1].isdigit() else Q(**{f"{path}__iregex": r"^\[.*\["})
        return Q(**{f"{path}__istartswith": '{"'}) | is_list & Q(**{f"{path}__icontains": '{"'}) | is_list & has_pair

    def _contains(self, row: Model, keys: Sequence[str], text: str, reveal: Collection[str]) -> bool:
        """Return whether the value under these keys has this text, once its secrets are masked."""
        value = masked(self.read(row), reveal)
        for key in keys:
            items = dict(enumerate(value)) if isinstance(value, list) else value if isinstance(value, dict) else {}
            value = items.get(int(key) if key.isdigit() else key, "")
        shown = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return text.casefold() in shown.casefold()


class ArrayAdapter(FieldAdapter):
    """Serves PostgreSQL's arrays and ranges, whose items go by the adapter of the ``base_field``."""

    kind = "list"

    def encode(self, value: Any) -> Any:
        if not isinstance(value, list | tuple):
            return super().encode(value)
        return [adapter_of(self.column.base_field).encode(item) for item in value]

    def decode(self, data: Any) -> Any:
        if not isinstance(data, list):
            return super().decode(data)
        return [adapter_of(self.column.base_field).decode(item) for item in data]

    def parse(self, sent: Any) -> Any:
        if sent is None or sent in ("", "null"):
            return None
        items = decoded(sent)
        return [
            adapter_of(self.column.base_field).parse(item) for item in (items if isinstance(items, list) else [items])
        ]


class RelationAdapter(FieldAdapter):
    """Serves foreign keys, whose data is that of the field that they point to."""

    kind = "relation"

    @cached_property
    def target(self) -> FieldAdapter:
        return adapter_of(self.field.target_field)

    def encode(self, value: Any) -> Any:
        return self.target.encode(value)

    def decode(self, data: Any) -> Any:
        return self.target.decode(data)

    def parse(self, sent: Any) -> Any:
        return self.target.parse(sent)

    def same(self, left: Any, right: Any) -> bool:
        return self.target.same(left, right)

    def compare(self, name: str, parts: Sequence[str], sent: Any, others: Collection[str] = ()) -> Q:
        return self.target.compare(name, parts, sent)


class MembersAdapter(RelationAdapter):
    """Serves many-to-many fields, whose data is the sorted list of their members' ids."""

    kind, has_order = "many_to_many", False

    def read(self, row: Model) -> Any:
        return member_ids(self.field, row)

    def same(self, left: Any, right: Any) -> bool:
        return bool(left == right)


register_field(models.JSONField, JSONAdapter)
register_field("django.contrib.postgres.fields.array.ArrayField", ArrayAdapter)
register_field("django.contrib.postgres.fields.ranges.RangeField", ArrayAdapter)
register_field(models.ForeignKey, RelationAdapter)
register_field(models.ManyToManyField, MembersAdapter)
