"""Every write passes here, and either happens or joins the call's proposal."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from django.db.models import ManyToManyField, Model

from handrail.entities.approval.proposals import Frozen, propose
from handrail.entities.cascades import Cascade
from handrail.entities.dry_runs import without_raw_writes
from handrail.entities.exposures import Exposure, exposures
from handrail.entities.ledger import Ledger, Receipt
from handrail.entities.references import type_of
from handrail.entities.statements import table_name, watching_writes
from handrail.tools import Context, ToolError
from handrail.tools.permissions import synchronous

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Write:
    """What a site's ``approval`` callable is asked about, for each row."""

    verb: Literal["add", "change", "delete", "action"]
    model: type[Model]
    row: Model | None
    """As it is stored; ``None`` for a new one."""
    values: Mapping[str, Any] = field(default_factory=dict)
    """The new value of each changed field."""
    action: str = ""


class _Touched(BaseException):
    """The site's own code has reached a guarded table. Not an ``Exception``, so that it cannot swallow this."""


class _Restart(BaseException):
    """A write needs approval, so all of this call's writes must wait with it."""


def gated(
    ctx: Context, writes: Callable[[], Iterable[Write]], freeze: Callable[[], Frozen], perform: Callable[[], None]
) -> Receipt:
    """``perform`` a checked write, unless one of its ``writes`` needs approval or it turns out to touch more."""
    ledger = Ledger.of(ctx)
    guarded = [] if ledger.approver else [exposure for exposure in exposures.values() if exposure.approval]
    if not guarded:
        perform()
        return ledger.receipt()
    asked = [(exposure, write) for write in writes() for exposure in guarded if _concerns(exposure, write)]
    touched = []
    if not (ledger.proposes_all or ledger.proposed or any(_needs_approval(ctx, *pair) for pair in asked)):
        cleared = {exposure for exposure, _ in asked}
        owners = {table: e for e in guarded if e not in cleared for table in _tables(e.model, links=True)}
        try:
            with ctx.work.atomic(), watching_writes(owners.__contains__, _Touched):
                perform()
            return ledger.receipt()
        except _Touched as stop:
            touched.append(type_of(owners[stop.args[0]].model))
    if ledger.can_restart:
        raise _Restart
    if ledger.written:
        raise ToolError(
            "This tool mixes a save that needs approval with an earlier one that does not. Nothing was saved."
        )
    propose(ctx, freeze(), touched)
    return ledger.receipt()


def together(ctx: Context, run: Callable[[], T]) -> T:
    """Run several writes so that all are saved or, if one needs approval, all become one proposal."""
    ledger = Ledger.of(ctx)
    if ledger.can_restart or ledger.proposes_all or not any(exposure.approval for exposure in exposures.values()):
        return run()
    ledger.can_restart = True
    try:
        with ctx.work.atomic():
            return run()
    except _Restart:
        ledger.proposes_all = True
    finally:
        ledger.can_restart = False
    with without_raw_writes("steps that wait for approval"):
        return run()


def writes_of_deletion(cascade: Cascade) -> Iterator[Write]:
    for model, rows in cascade.deleted.items():
        yield from (Write("delete", model, row) for row in rows)
    for row, name, value in cascade.altered():
        yield Write("change", type(row), row, {name: value})


def _concerns(exposure: Exposure, write: Write) -> bool:
    return not _tables(exposure.model, links=True).isdisjoint(_tables(write.model, links=False))


def _needs_approval(ctx: Context, exposure: Exposure, write: Write) -> bool:
    # The callable knows its own model. Of a link table, a parent or a sibling it could not judge.
    own = issubclass(write.model, exposure.model._meta.concrete_model or exposure.model)
    return not (own and callable(exposure.approval)) or bool(synchronous(exposure.approval)(ctx, write))  # type: ignore[arg-type]


def _tables(model: type[Model], *, links: bool) -> set[str]:
    """The tables that hold a model's rows and, with ``links``, its many-to-many members."""
    models: list[Any] = [model, *model._meta.get_parent_list()]
    if links:
        models += [f.remote_field.through for f in model._meta.many_to_many if isinstance(f, ManyToManyField)]
    return {table_name(each._meta.db_table) for each in models}
