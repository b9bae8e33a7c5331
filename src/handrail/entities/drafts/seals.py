"""A seal is a keyed hash of a value. It shows a later edit without keeping a value that may be secret."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

from django.conf import settings
from django.db.models import Model, Value
from django.utils.crypto import salted_hmac
from django.utils.encoding import is_protected_type

from handrail.entities.fields.base import Field
from handrail.entities.fields.registry import adapter_of, model_fields
from handrail.entities.fields.rows import member_ids, type_of
from handrail.entities.fields.scalars import with_plain_line_ends

_SALT = "handrail.entities.history.seals"
"""Every stored fingerprint depends on this text, so it must stay as it is."""
_ENCODER = json.JSONEncoder(sort_keys=True, default=str)
_STAMPS = "version|(modified|updated|changed)(_at|_on)?"
_BOOKKEEPING = re.compile(rf"lft|rght|tree_id|level|depth|path|numchild|(\w*_)?(order|position|{_STAMPS})")
"""The names of columns that a site keeps up to date by itself: a place in a tree or a list, a version, a time stamp."""
KEY_IS_GONE = "the site's SECRET_KEY has been replaced, and the earlier one is not in SECRET_KEY_FALLBACKS"


@dataclass(frozen=True, slots=True)
class Sealer:
    """One way to take a fingerprint: with which key, over which form of each value, and under which names."""

    key: str | bytes
    form: Callable[[Field, Any], Any]
    former_names: Mapping[str, str]
    """For each ``app.model`` or ``app.model.field`` that a migration has renamed, its name when it was sealed."""
    by_column: bool = False
    """Whether a field of several columns counts by its own column alone, as it did in release 0.1."""

    def fingerprint(self, value: Any) -> str:
        """Hash a value. The hash is keyed, so that a short secret cannot be found by trying."""
        return salted_hmac(_SALT, _ENCODER.encode(value), self.key, algorithm="sha256").hexdigest()

    def type_of(self, row: Model) -> str:
        return self.former_names.get(type_of(row), type_of(row))

    def seal(self, row: Model, field: Field) -> str:
        """Return the fingerprint of one field of a row."""
        return self.fingerprint([row.pk, self.name_of(row, field), self.value_of(row, field)])[:16]

    def name_of(self, row: Model, field: Field) -> str:
        return str(self.former_names.get(f"{type_of(row)}.{field.name}", field.name))

    def value_of(self, row: Model, field: Field) -> Any:
        if not field.concrete or field.many_to_many or (adapter_of(field).other_columns and not self.by_column):
            return adapter_of(field).read(row)
        value = field.value_from_object(row)
        return self.form(field, value if is_protected_type(value) else field.value_to_string(row))


def sealers(former_names: Mapping[str, str] | None = None) -> Sequence[Sealer]:
    """Return every way in which a stored fingerprint may have been taken. New ones are taken in the first way."""
    keys = (settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)
    return _sealers(keys, former_names) if former_names else _usual_sealers(keys)


def _sealers(keys: Sequence[str | bytes], former_names: Mapping[str, str]) -> Sequence[Sealer]:
    # Release 0.1 took them over the values as they were, whose line ends a browser may have changed since.
    forms: list[Callable[[Field, Any], Any]] = [
        lambda field, value: adapter_of(field).as_posted(value),
        lambda field, value: value,
        lambda field, value: with_plain_line_ends(value) if adapter_of(field).is_text else value,
    ]
    return tuple(Sealer(key, form, former_names, by_column=form is forms[1]) for key in keys for form in forms)


_usual_sealers = lru_cache(maxsize=1)(partial(_sealers, former_names={}))


def key_id() -> str:
    """Return a name for the current key, to store beside its fingerprints."""
    return _id_of_key(settings.SECRET_KEY)


def is_key_gone(stored_id: str | None) -> bool:
    """Return whether the site no longer has this key. Release 0.1 stored no id."""
    return stored_id is not None and stored_id not in (_id_of_key(sealer.key) for sealer in sealers())


@cache
def _id_of_key(key: str | bytes) -> str:
    return Sealer(key, lambda field, value: value, {}).fingerprint("key")[:8]


def seals(row: Model, *, but: Collection[str] = ()) -> dict[str, str | None]:
    """Return a fingerprint for each field of a new row, so that a later migration spoils none of the others.

    A column of the site's own bookkeeping gets ``None``, since a new value there is no edit.
    """
    sealer = sealers()[0]
    return {
        name: None if _is_bookkeeping(row, field) else sealer.seal(row, field)
        for name, field in model_fields(type(row)).items()
        if name not in but and not _is_automatic(field)
    }


def _is_bookkeeping(row: Model, field: Field) -> bool:
    if field.editable or field.is_relation or field.choices or is_unfilled(row, field):
        return False
    return is_nobodys_work(field) or bool(_BOOKKEEPING.fullmatch(field.name))


def is_kept_by_site(field: Field) -> bool:
    """Return whether a new value here is no edit, as that of a time stamp or a place in a tree is not."""
    is_own = not field.editable or is_tree(field.model)
    return _is_automatic(field) or (is_own and bool(_BOOKKEEPING.fullmatch(field.name)))


def is_stamp(field: Field) -> bool:
    """Return whether a field only tells that its row has changed, as a version or a time of change does."""
    return _is_automatic(field) or (not field.editable and bool(re.fullmatch(rf"(\w*_)?({_STAMPS})", field.name)))


def is_tree(model: Any) -> bool:
    """Return whether a model keeps a tree in its own columns, as those of django-mptt and django-treebeard do."""
    return any(field.name in ("lft", "numchild") for field in model._meta.concrete_fields)


def is_nobodys_work(field: Field) -> bool:
    """Whether every row gets a value here without anyone giving one, as it gets a key, a time stamp or a UUID."""
    if field.primary_key or _is_automatic(field) or getattr(field, "auto_now_add", False):
        return True
    if field.editable:
        return False
    if field.has_default():
        return callable(field.default) and field.get_default() not in field.empty_values
    return hasattr(field.db_default, "resolve_expression") and not isinstance(field.db_default, Value)


def _is_automatic(field: Field) -> bool:
    """Return whether Django or the database computes this field's value."""
    return bool(field.generated or getattr(field, "auto_now", False))


def is_unfilled(row: Model, field: Field) -> bool:
    """Return whether the field is empty or holds its default."""
    if field.many_to_many:
        return not member_ids(field, row)
    value = field.value_from_object(row)
    if not value and value in field.empty_values:
        return True
    default = field.get_default() if field.has_default() or not field.has_db_default() else field.db_default
    default = getattr(default, "value", default)  # A constant for the database may be given as Value(…).
    return not hasattr(default, "resolve_expression") and bool(value == field.to_python(default))
