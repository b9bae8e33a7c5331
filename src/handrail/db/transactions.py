"""A unit of work keeps or undoes all that a call changes, as one."""

import logging
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, ClassVar, TypeVar

from django.db import DEFAULT_DB_ALIAS, OperationalError, connections, transaction

from handrail.db import sqlite

logger = logging.getLogger("handrail")
T = TypeVar("T")
HOOKS_RAN = (
    "The site's hooks (its code for saving, deleting or an action) had already run when their work was rolled back. "
    "Whatever they do outside the database, such as sending mail, has happened, and happens again each time they run."
)
_committing: ContextVar["UnitOfWork | None"] = ContextVar("handrail_committing", default=None)


class UnitOfWork:
    """This holds a transaction on each database that a call writes to, and their shared state."""

    home: ClassVar[Callable[[], str]] = lambda: DEFAULT_DB_ALIAS
    """The database that every write joins first, so that it commits last. Wired by the app's ``ready()``."""

    def __init__(self) -> None:
        self.dry_run = False
        self.committed: set[str] = set()
        self.hooks_rolled_back = False
        """Whether the site's hooks have run for a write that was then rolled back."""
        self.has_effects = False
        """Whether code has run that may have done what no rollback takes back, so that it should not run twice."""
        self.commit_problems: list[str] = []
        """What went wrong in ``on_commit`` hooks, in words for the caller."""
        self._state: dict[Hashable, Any] = {}
        self._aliases: list[str] = []
        self._levels: list[ExitStack] = []
        self._undo: list[Callable[[], object]] = []
        self._afterwards: list[Callable[[], object]] = []

    def made(self, key: Hashable) -> Any:
        """Return what ``once`` has made for this key, or ``None``."""
        return self._state.get(key)

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return a value that is made on first use and lasts as long as this work."""
        if key not in self._state:
            self._state[key] = make()
        value: T = self._state[key]
        return value

    @contextmanager
    def forgetting(self) -> Iterator[None]:
        """Drop what ``once`` has kept under a tuple during the block. Those are answers that can be asked for again."""
        known = {*self._state}
        yield
        for key in self._state.keys() - known:
            if isinstance(key, tuple):
                del self._state[key]

    @contextmanager
    def atomic(self, *, keep: bool = True) -> Iterator[None]:
        """Keep all of the block's changes or none. With ``keep=False`` they are undone even if it succeeds."""
        mark, kept = len(self._undo), False
        try:
            with ExitStack() as level:
                self._levels.append(level)
                for alias in self._aliases:
                    level.enter_context(self._transaction(alias))
                self.join(UnitOfWork.home())
                yield
                for alias in self._aliases:
                    if transaction.get_rollback(alias):
                        # Django would roll back in silence, and the call would report success.
                        raise transaction.TransactionManagementError("The tool caught a database error and went on.")
                    transaction.set_rollback(not keep, alias)
            kept = keep
        finally:
            self._levels.pop()
            if not kept:
                undo, self._undo[mark:] = self._undo[mark:], []
                _run_cleanups(undo[::-1])
            if not self._levels:
                afterwards, self._afterwards, self._aliases, self._undo = self._afterwards, [], [], []
                _run_cleanups(afterwards)

    def join(self, alias: str) -> None:
        """Bring a database into the open transaction, if there is one."""
        if not self._levels or alias in self._aliases:
            return

        def begin() -> None:
            for level in self._levels:
                level.enter_context(self._transaction(alias))
            self._aliases.append(alias)

        if connections[alias].vendor == "sqlite":
            sqlite.begin_writing(alias, begin)
        else:
            begin()

    def on_rollback(self, undo: Callable[[], object]) -> None:
        """Run ``undo`` if the open transaction, or one around it, is rolled back."""
        if self._levels:
            self._undo.append(undo)

    def afterwards(self, action: Callable[[], object]) -> None:
        """Run ``action`` once the outermost transaction has ended, either way."""
        self._afterwards.append(action)

    def on_commit(self, action: Callable[[], object]) -> None:
        """Run ``action`` in its turn among the ``on_commit`` hooks of each database that this work has joined."""
        for alias in self._aliases:
            transaction.on_commit(action, alias)

    def note_hooks(self) -> None:
        """Record that the site's hooks are about to run, so that the reply can say so if they are rolled back."""
        self.has_effects = True
        self.on_rollback(self.once("hooks", lambda: partial(setattr, self, "hooks_rolled_back", True)))

    def note_commit_problem(self, problem: str) -> None:
        """Record for the reply that an ``on_commit`` hook did not finish."""
        if problem not in self.commit_problems:
            self.commit_problems.append(problem)

    def notices(self) -> list[str]:
        """Return what the reply to a call that has succeeded must still say, once its transaction has ended."""
        return ([HOOKS_RAN] if self.hooks_rolled_back else []) + self.commit_problems

    @contextmanager
    def _transaction(self, alias: str) -> Iterator[None]:
        """Open a savepoint or a transaction. An error after the commit becomes a notice."""
        if connections[alias].in_atomic_block:
            with transaction.atomic(alias):
                yield
            return
        self.committed.discard(alias)
        try:
            with ExitStack() as hooks, transaction.atomic(alias):
                _use_read_committed(connections[alias])
                transaction.on_commit(lambda: self.committed.add(alias), alias)
                yield
                hooks.callback(_committing.reset, _committing.set(self))
        except Exception as error:
            if alias not in self.committed:
                raise
            # The work is saved. To report a failure would invite the caller to do it again.
            logger.exception("An on_commit hook failed")
            self.note_commit_problem(f"{_hook_failed(error)} Any on_commit hooks after it did not run.")


def _hook_failed(error: BaseException) -> str:
    return (
        f"The change is saved, so do not repeat it, but one of the site's on_commit hooks failed with "
        f"{type(error).__name__}. The details are in the site's log."
    )


def _note_robust_failure(record: logging.LogRecord) -> bool:
    """Note the error of a hook with ``robust=True``. Django catches it, and documents that it logs it here."""
    if (work := _committing.get()) and record.exc_info and (error := record.exc_info[1]):
        work.note_commit_problem(_hook_failed(error))
    return True


logging.getLogger("django.db.backends.base").addFilter(_note_robust_failure)


def is_deadlock(error: Exception) -> bool:
    """Return whether the database has ended this transaction to let another go on."""
    return isinstance(error, OperationalError) and (_sqlstate(error) in ("40P01", "40001") or error.args[:1] == (1213,))


def is_timeout(error: Exception) -> bool:
    """Return whether the database has stopped a statement for taking too long."""
    return isinstance(error, OperationalError) and (_sqlstate(error) == "57014" or error.args[:1] in ((1969,), (3024,)))


def is_lost_race(error: Exception) -> bool:
    """Return whether this is a deadlock, or a link to a row that another call has deleted."""
    return is_deadlock(error) or _sqlstate(error) == "23503"


def _sqlstate(error: Exception) -> str | None:
    return getattr(error.__cause__, "sqlstate", None) or getattr(error.__cause__, "pgcode", None)


def in_transaction() -> bool:
    return any(connection.in_atomic_block for connection in connections.all(initialized_only=True))


def _use_read_committed(connection: Any) -> None:
    # At this level MySQL lets a transaction lock a row and still read its old snapshot, so a save would lose another's.
    if connection.vendor == "mysql" and connection.isolation_level in (None, "repeatable read"):
        with connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")


def _run_cleanups(actions: list[Callable[[], object]]) -> None:
    for action in actions:
        try:
            action()
        except Exception:
            logger.exception("Cleaning up after a call failed")
