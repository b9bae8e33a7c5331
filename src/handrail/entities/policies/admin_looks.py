"""Taking back what a view writes as it is only looked at, such as the mark that a row has been read."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from django.db import router, transaction
from django.db.models import Model

from handrail.db.statements import noting_statements
from handrail.tools import Context

Look = Callable[[], AbstractContextManager[None]]


def only_looking(ctx: Context, model: type[Model]) -> AbstractContextManager[None]:
    """Return a block whose writes to a model's database are rolled back."""
    alias = router.db_for_write(model)
    shared = _shared_looks(ctx).get(alias)
    return _rolled_back(alias) if shared is None else shared()


@contextmanager
def looking_at_many(ctx: Context, model: type[Model]) -> Iterator[None]:
    """Let the block's ``only_looking`` blocks share a transaction. One that does more than read gets it to itself."""
    alias, looks = router.db_for_write(model), _shared_looks(ctx)

    @contextmanager
    def look() -> Iterator[None]:
        looks.pop(alias, None)
        # The block around this one may be in a savepoint, which a new transaction would lose.
        is_shared = not others
        try:
            with ExitStack() if is_shared else _rolled_back(alias):
                yield
        finally:
            looks[alias] = look
            if is_shared and (others or transaction.get_rollback(alias)):
                level.close()
                level.enter_context(_rolled_back(alias))
                others.clear()

    with ExitStack() as level, noting_statements(lambda sql: not sql.startswith("SELECT")) as others:
        level.enter_context(_rolled_back(alias))
        others.clear()
        looks[alias] = look
        try:
            yield
        finally:
            looks.pop(alias, None)


def _shared_looks(ctx: Context) -> dict[str, Look]:
    return ctx.work.once(_shared_looks, dict)


@contextmanager
def _rolled_back(alias: str) -> Iterator[None]:
    with transaction.atomic(alias):
        yield
        transaction.set_rollback(True, alias)
