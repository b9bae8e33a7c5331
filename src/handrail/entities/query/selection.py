"""The rows of one type that meet some conditions, and reading those of them that the user may see."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Model, QuerySet

from handrail.conf import setting
from handrail.db.querysets import keyed
from handrail.entities.fields.base import Field
from handrail.entities.policies.access import Access
from handrail.entities.policies.admin_lists import ListPage
from handrail.entities.policies.faults import unless_broken
from handrail.entities.policies.related import LEFT_OUT, accepted_rows, unhidden, varies_by_row
from handrail.entities.policies.routing import as_part_of
from handrail.entities.policies.scans import Scan, bounded
from handrail.entities.query.filters import Condition, Group, Match
from handrail.entities.query.names import FieldNames, is_reverse
from handrail.tools import InputError

MAX_RELATIONS = 3


class Selection:
    """A query on one type. A field that a row hides from the user has no say in whether that row matches.

    It has the rows that the admin's list can show. With ``as_choices`` it has the others too, as a drop-down does.
    """

    def __init__(self, access: Access, depth: int = 0, *, as_choices: bool = False) -> None:
        access.require("view")
        self.access = access
        self.depth = depth
        self.needs: set[str] = set()
        """The fields that every row must show, such as those of the order."""
        self._conditions: list[Condition | Group] = []

        self.names = FieldNames(access)
        self.list = self.names.list
        self.page = page = self.list.page
        self.queryset = self.list.every if as_choices else self.list.listable
        self._deciding: ListPage | None = page if page and page.handles_rows and not as_choices else None
        """The change list, where its view has to be asked about each row."""
        self.matches: dict[Field, Match] = {}
        """What the outermost filter object asks of each relation's rows. A total takes only those rows."""

    def start_from(self, page: ListPage | None) -> None:
        """Keep to the rows of a change list. Call it before any filter."""
        self.page, self.queryset = page, self.list.rows_of(page)
        self._deciding = page if page is not None and page.handles_rows else None

    def field(self, name: str) -> Field:
        """Return a field to order by."""
        if is_reverse(field := self.names.target(name)):
            raise unordered(field)
        self.needs |= self.names.reads(field)
        return field

    def keep(self, group: Group) -> None:
        """Keep the rows that meet these conditions."""
        if group.parts or group.any_holds:
            self._conditions.append(group)
            for part in () if group.any_holds else group.parts:
                if isinstance(part, Condition) and part.match:
                    self.matches[part.match.relation] = part.match
            self.queryset = self.queryset.filter(group.query)
            if not self.access.is_uniform:
                self.queryset = self.queryset.annotate(**dict(group.flags()))

    def reaches(self, path: Sequence[str]) -> bool:
        """Return whether the user may filter by a path that ends in a lookup."""
        try:
            field = self.names.target(path[0])
            inside = field.is_relation and len(path) > 2
        except InputError:
            return False

        def reaches_inside() -> bool:
            try:
                other = self.through(field.related_model, field.name)
            except InputError:
                return False
            return other.reaches(path[1:])

        return not inside or unless_broken(self.access.ctx, field.related_model, reaches_inside, False, LEFT_OUT)

    def linked_rows(self, field: Field) -> QuerySet[Any]:
        """Return the rows that a relation may show, before their policy is asked about each."""
        fields = self.names.fields_with(field.name) or self.names.fields
        if varies_by_row(self.access, fields, field.name):
            raise InputError(
                f"Each {self.access.type} has its own choices for {field.name}, so it serves only as a filter there."
            )
        rows = as_part_of(self.access.ctx, accepted_rows(self.access, fields, field.name), self.queryset)
        return unhidden(self.access, rows)

    @property
    def every_row(self) -> QuerySet[Any]:
        """The whole table, with hidden rows, to build a subquery from."""
        return QuerySet(self.access.model, using=self.queryset.db)

    def through(self, model: type[Model], name: str) -> "Selection":
        """Return a selection of the model that the relation ``name`` leads to."""
        other = self.names.leads_to(name, model)
        if other is None or not other.can("view"):
            raise InputError(f"You cannot look inside {name}. Use {name} itself; field_choices finds its ids.")
        if self.depth >= MAX_RELATIONS:
            raise InputError(f"Follow at most {MAX_RELATIONS} relations in a row.")
        return Selection(other, self.depth + 1)

    def subquery(self) -> Any:
        """Return the matching keys, for ``pk__in``."""
        rows = self.queryset
        if not self.is_uniform:
            rows = self.every_row.filter(keyed(self.access.model, self.matching_keys()))
        return rows.order_by().values("pk")

    def matching_keys(self) -> list[Any]:
        """Return the key of every matching row, in order, or raise ``TooMany``. The answer is never partial."""
        rows = self.queryset.order_by("pk")
        if self.admits_all:
            keys = bounded(rows.values_list("pk", flat=True)[: setting("MAX_LIST_LENGTH") + 1], self.access.model)
        else:
            keys = self.scan().keys(self.access.ready_for_forms(rows))
        return list(dict.fromkeys(keys))

    def scan(self) -> Scan:
        """Return a new scan for the matching rows that the user may see."""
        return Scan(self.admits)

    def first(self, rows: QuerySet[Any], count: int, scan: Scan) -> list[Model]:
        """Return the first of ``rows`` that match. ``scan`` then tells whether it stopped early."""
        if self.admits_all:
            return list((rows if self.is_uniform else self.access.ready_for_forms(rows))[:count])
        return scan.first(self.access.ready_for_forms(rows), count)

    @property
    def is_uniform(self) -> bool:
        """Whether the user is known to see every row of ``queryset`` in the list, and the same fields in each."""
        return self.access.is_uniform and not self._deciding

    @property
    def admits_all(self) -> bool:
        """Whether the database alone can say which rows match."""
        return not self._deciding and (self.access.is_uniform or (self.access.views_all and not self._reads_fields))

    @property
    def opens_each_page(self) -> bool:
        """Whether a row's page must be opened to tell if the row matches."""
        return bool(self._deciding) or (self._reads_fields and self.access.opens_each_page)

    @property
    def _reads_fields(self) -> bool:
        return bool(self.needs) or any(condition.fields for condition in self._conditions)

    def admits(self, row: Model) -> bool:
        """Return whether the user may see a row of ``queryset``, and it matches by the fields that it shows."""
        if not (self.access.views_all or self.access.can("view", row)):
            return False
        if self._deciding and not self.list.shows(self._deciding, row):
            return False
        if self.access.is_uniform or not self._reads_fields:
            return True
        shown = self.list.fields_like(row).readable.keys()
        return self.needs <= shown and all(condition.holds(row, shown) for condition in self._conditions)


def unordered(field: Field) -> InputError:
    """Return the error for an order by a field that has none."""
    advice = " List the related type itself, or order by a total with entity_aggregate." if field.is_relation else ""
    return InputError(f"Rows cannot be ordered by {field.name}.{advice}")
