"""The tables that a total reads: a selection's rows, and the related rows that the user may see from them."""

from collections import defaultdict
from collections.abc import Iterator, Set
from functools import cached_property
from itertools import count
from typing import Any

from django.db.models import Case, F, Model, Q, QuerySet, When

from handrail.db.grouping import Column, Table
from handrail.db.querysets import each_once, keyed, may_exclude_rows
from handrail.entities.fields.base import Field
from handrail.entities.fields.registry import adapter_of
from handrail.entities.policies.list_access import fields_on
from handrail.entities.policies.related import viewable_rows
from handrail.entities.policies.scans import Scan
from handrail.entities.query.filters import Match
from handrail.entities.query.names import is_reverse
from handrail.entities.query.selection import Selection
from handrail.tools import InputError
from handrail.tools.wording import listed


class Source:
    """One table of a total. A hidden row is not in it, and a value that its row hides is null.

    First ask for columns and related sources. Then ``load`` asks the policy, about those fields alone.
    """

    def __init__(self, rows: QuerySet[Any], aliases: Iterator[int]) -> None:
        self.table = Table(f"handrail_t{next(aliases)}", rows)
        self.model: type[Model] = rows.model
        self._aliases = aliases
        self._values: dict[str, tuple[Any, Set[str]]] = {}
        self._related: dict[Field, RelatedSource] = {}
        self._hiding: dict[str, list[Any]] = defaultdict(list)
        """The keys of the rows that hide a field, by its name."""
        self._items: dict[str, Column] = {}
        self.table.keys = [self.column(F(key.attname), key) for key in self.model._meta.pk_fields]

    @classmethod
    def of(cls, selection: Selection) -> "Source":
        source = cls(selection.queryset, count())
        source.selection = selection
        return source

    selection: Selection

    def column(self, value: Any, field: Field = None, reads: Set[str] = frozenset()) -> Column:
        """Return a column for an expression. It is null in a row that hides one of the fields ``reads``."""
        self._values[name := f"handrail_{len(self._values)}"] = value, reads
        return Column(self.table, name, field)

    def through(self, relation: Field) -> "RelatedSource":
        """Return the source of a relation's rows. All paths through one relation speak of the same related row."""
        if relation not in self._related:
            self._related[relation] = RelatedSource(self, relation)
        return self._related[relation]

    def items(self, path: str, reads: Set[str]) -> Column:
        """Return a column with each item of a list that has a table of its own, such as a row's tags."""
        if path not in self._items:
            rows = self.selection.every_row.values(handrail_owner=F("pk"), handrail_item=F(path))
            table = Table(f"handrail_t{next(self._aliases)}", rows.order_by().distinct(), is_many=True)
            table.keys = [Column(table, "handrail_item", fields_on(self.model, path)[-1])]
            table.on = self.column(F("pk"), reads=reads), Column(table, "handrail_owner")
            self._items[path] = table.keys[0]
        return self._items[path]

    def load(self) -> None:
        """Settle the rows and the columns of this table and of the related ones, or raise ``TooMany``."""
        rows = self._visible()
        for relation, related in self._related.items():
            hiding = self._hiding.get(relation.name)
            related.owners = rows.exclude(keyed(self.model, hiding)) if hiding else rows
            related.load()
        self.table.rows = rows.values(**{name: self._masked(*each) for name, each in self._values.items()})

    def _masked(self, value: Any, reads: Set[str]) -> Any:
        hiding = {key for name in reads for key in self._hiding.get(name, ())}
        return Case(When(~keyed(self.model, hiding), then=value)) if hiding else value

    def _visible(self) -> QuerySet[Any]:
        return self._admitted(self.table.rows)

    def _admitted(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        """Return those of ``rows`` that the selection lets through, each once. Note which fields they hide."""
        selection, access = self.selection, self.selection.access
        reads = {name for _, names in self._values.values() for name in names}
        if selection.is_uniform or (selection.admits_all and not reads):
            return each_once(rows)

        def admits(row: Model) -> bool:
            if not selection.admits(row):
                return False
            for name in reads - selection.list.fields_like(row).readable.keys() if reads else ():
                self._hiding[name].append(row.pk)
            return True

        keys = Scan(admits).keys(access.ready_for_forms(rows.order_by()))
        if self._hiding:
            names = listed(sorted(self._hiding))
            access.ctx.hints.append(f"Some rows of {access.type} hide {names} from you. It counts as empty there.")
        return selection.every_row.filter(keyed(self.model, keys)).order_by()


class RelatedSource(Source):
    """The rows that one relation of another source shows."""

    owners: QuerySet[Any]
    """The other source's rows that show the relation."""

    def __init__(self, owner: Source, relation: Field) -> None:
        self.owner, self.relation = owner, relation
        forward = relation.field if is_reverse(relation) else relation
        if not (forward.many_to_many or adapter_of(forward).stored_as == "foreign_key"):
            raise InputError(f"{relation.name} has no column to join by. Use another field.")
        match = owner.selection.matches.get(relation, Match(relation, Q()))
        if match.selection is not None:
            self.selection = match.selection
        rows = self.selection.queryset if is_reverse(relation) else owner.selection.linked_rows(relation)
        if not is_reverse(relation) and match.selection is not None:
            rows = rows.filter(pk__in=self.selection.queryset.order_by().values("pk"))
        elif not is_reverse(relation) and match.keys:
            rows = rows.filter(match.keys)
        if rows.db != owner.table.rows.db:
            raise InputError(f"{relation.name} is in another database, so no total can follow it.")
        super().__init__(rows, owner._aliases)
        if relation.many_to_many:
            back = forward.name if is_reverse(relation) else forward.related_query_name()
            self._theirs, self._ours = "pk", f"{back}__pk"
        elif is_reverse(relation):
            self._theirs, self._ours = forward.target_field.attname, forward.attname
        else:
            self._theirs, self._ours = forward.attname, forward.target_field.attname
        theirs: Any = F(self._theirs)
        if is_reverse(relation):
            self.selection.needs |= self.selection.names.reads(forward)
            if may_exclude_rows((shown := self.selection.linked_rows(forward)).query):
                theirs = Case(When(pk__in=shown.order_by().values("pk"), then=theirs))
        reads = owner.selection.names.reads(relation)
        self.table.on = owner.column(theirs, reads=reads), self.column(F(self._ours))
        self.table.is_many = relation.many_to_many or relation.one_to_many

    @cached_property
    def selection(self) -> Selection:  # type: ignore[override]
        """It is made only for a path that looks inside the related rows, which takes the right to view their type."""
        return self.owner.selection.through(self.relation.related_model, self.relation.name)

    def load(self) -> None:
        super().load()
        relation = self.relation.field if is_reverse(self.relation) else self.relation
        if relation.many_to_many and not relation.remote_field.through._meta.auto_created:
            self.table.rows = self.table.rows.distinct()  # Such a table may link the same two rows twice.

    def _visible(self) -> QuerySet[Any]:
        rows, access = self.table.rows, self.owner.selection.access
        every = QuerySet[Any](self.model, using=rows.db)
        linked = Q(pk__in=every.filter(**{f"{self._ours}__in": self.owners.values(self._theirs)}).values("pk"))
        if "selection" not in vars(self):
            return each_once(viewable_rows(access, rows, linked))
        if self.selection.is_uniform:
            return each_once(rows)
        return self._admitted(self.selection.queryset.filter(linked, pk__in=rows.order_by().values("pk")))
