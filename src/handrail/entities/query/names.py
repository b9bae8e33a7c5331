"""What a name in a filter, an order or a column means on one type. A hidden field reads as one that does not exist."""

from collections.abc import Collection, Iterator
from functools import cached_property, partial
from typing import Any

from django.db.models import ForeignObjectRel, Model

from handrail.entities.fields.base import Field
from handrail.entities.fields.encryption import is_encrypted
from handrail.entities.policies.access import Access, access_to
from handrail.entities.policies.faults import unless_broken
from handrail.entities.policies.field_access import FieldAccess
from handrail.entities.policies.inline_rows import InlineRows, inline_rows_of
from handrail.entities.policies.list_access import ListAccess
from handrail.tools import InputError


class FieldNames:
    """The fields and reverse relations of a type that a user may name in a query."""

    def __init__(self, access: Access) -> None:
        self.access = access
        self.list = ListAccess.of(access)

    @cached_property
    def fields(self) -> FieldAccess:
        common = self.access.common_fields
        return self.list.fields_like(self.access.sample) if common is None else self.list.with_columns(common)

    @property
    def sampled_fields(self) -> Iterator[FieldAccess]:
        return map(self.list.with_columns, self.access.sampled_fields)

    def fields_with(self, name: str) -> FieldAccess | None:
        """Return the fields of a row that shows this one."""
        if name in self.fields.readable:
            return self.fields
        return next((fields for fields in self.sampled_fields if name in fields.readable), None)

    def resolve_field_name(self, name: str, others: Collection[str]) -> str:
        """Return the field or reverse relation that ``name`` means, among those that any row shows."""
        if name in self.fields.readable or name in others:
            return name
        if relation := self.reverse_named(name):
            return str(relation.name)
        elsewhere = [known for fields in self.sampled_fields for known in fields.readable]
        try:
            return self.fields.resolve_field_name(name, [*elsewhere, *others, *self.reverse])
        except InputError:
            if name in self.fields.computed:
                raise InputError(f"{name} is computed on each row's own page. Read it with entity_load.") from None
            if self.fields.page is self.access.closed_fields.page:
                raise
            row = self.access.sample
            inline = self.access.inlines(row, self.access.fields(row).page).get(name)
            if inline is None or not inline.visible:
                raise
        raise InputError(f"No query can follow the inline {name}. Read it for each row with entity_load.")

    def target(self, name: str) -> Field:
        """Return the visible field or reverse relation that ``name`` means."""
        pk, columns = self.access.model._meta.pk, self.fields.columns
        keys = [pk.name, *(["id"] if "id" not in columns or columns["id"].primary_key else [])]
        if name not in (*keys, "pk", *self.fields.readable):
            listed = [*self.list.computed, *self.list.filters]
            name = self.resolve_field_name(name, [*dict.fromkeys(keys), *listed])
        if name in (*keys, "pk"):
            return pk
        if name not in self.fields.readable and name in self.reverse:
            return self.reverse[name]
        if fields := self.fields_with(name):
            if is_encrypted(fields.readable[name]):
                raise InputError(
                    f"{name} is encrypted, so the database cannot find or order rows by it. Use another field."
                )
            if fields.readable[name].is_relation and fields.readable[name] not in self.access.model._meta.get_fields():
                raise InputError(f"{name} has no column, so rows cannot be found or ordered by it. Use another field.")
            return fields.readable[name]
        if name in self.fields.secret:
            raise InputError(f"{name} is a secret, so rows cannot be found or ordered by it. Use another field.")
        if name in self.list.filters:
            raise InputError(
                f'{name} is a filter of the admin\'s list. Send it as {{"{name}": choice}}, outside and, or and not.'
            )
        if name in self.list.computed:
            raise InputError(f"{name} is computed for each row, so rows cannot be found or ordered by it.")
        raise InputError(f"{name} belongs to the form, not to the list, so rows cannot be found or ordered by it.")

    def relation(self, name: str) -> Field:
        """Return the relation to follow for a name that ``resolve_field_name`` has given."""
        if fields := self.fields_with(name):
            field = fields.readable[name]
            if field.is_relation and field in self.access.model._meta.get_fields():
                return field
        elif name in self.reverse:
            return self.reverse[name]
        elif name in self.fields.secret:
            raise InputError(f"{name} is a secret, so it is never shown. Leave it out.")
        elif name in self.fields.write_only:
            raise InputError(f"{name} belongs to the form, not to the list. Read it for each row with entity_load.")
        raise InputError(f'{name} does not lead to other rows. Ask for "{name}" itself, in the fields of entity_list.')

    def reads(self, field: Field) -> set[str]:
        """Return what a row must show for a test of ``field``. Every row shows its key and the list's columns.

        Each query that reads a field asks this, so this is also where the caller gets the policy's notice about it.
        """
        ctx = self.access.ctx
        if field is not self.access.model._meta.pk and not is_reverse(field):
            notice = self.access.policy.query_notice(ctx, field.name)
            ctx.hints.extend([notice] if notice and notice not in ctx.hints else [])
        is_shown = field is self.access.model._meta.pk or is_reverse(field) or field.name in self.list.columns
        return set() if is_shown else {field.name}

    @cached_property
    def reverse(self) -> dict[str, ForeignObjectRel]:
        """The relations that lead here from a visible field of another exposed model, or from a visible inline."""
        return self._from_exposed | {name: rows.key.remote_field for name, rows in self.inlines.items()}

    @cached_property
    def inlines(self) -> dict[str, InlineRows]:
        """The related rows that the user sees only in an inline, by their relation's name."""
        access = self.access
        if not (others := [each for each in access.model._meta.related_objects if each.name not in self._from_exposed]):
            return {}
        found = unless_broken(access.ctx, access.model, partial(inline_rows_of, access), dict[Any, InlineRows]())
        return {relation.name: found[relation] for relation in others if relation in found}

    def leads_to(self, name: str, model: type[Model]) -> Access | None:
        """Return the access to the rows at the end of a relation."""
        return self.inlines[name] if self.is_inline(name) else access_to(self.access.ctx, model)

    def is_inline(self, name: str) -> bool:
        """Return whether a name is among ``inlines``. It opens no page for the name of a field."""
        leads_here = any(relation.name == name for relation in self.access.model._meta.related_objects)
        return leads_here and name not in self._from_exposed and name in self.inlines

    @cached_property
    def _from_exposed(self) -> dict[str, ForeignObjectRel]:
        found = {}
        for relation in self.access.model._meta.related_objects:
            other = access_to(self.access.ctx, relation.related_model)
            if other and unless_broken(other.ctx, other.model, partial(_shows, other, relation.field.name), False):
                found[relation.name] = relation
        return found

    def reverse_named(self, name: str) -> ForeignObjectRel | None:
        """Return a reverse relation by its name in a query, or by its accessor, such as an inline's ``line_set``."""
        accessors = {relation.get_accessor_name(): relation for relation in self.reverse.values()}
        return self.reverse.get(name) or accessors.get(name)


def is_reverse(field: Field) -> bool:
    return bool(field.auto_created and not field.concrete)


def _shows(access: Access, name: str) -> bool:
    """Return whether the user can list a type and see this field of it."""
    return access.can("view") and not (names := FieldNames(access)).list.refusal and names.fields_with(name) is not None
