"""What the site's own code tells the user while it saves or deletes: the admin shows it on the next page."""

from collections.abc import Iterable

from handrail.tools import Context

MOST_NOTICES = 5
NOTICE_LENGTH = 500


def _waiting(ctx: Context) -> list[str]:
    return ctx.work.once(_waiting, list)


def tell(ctx: Context, messages: Iterable[str]) -> None:
    waiting = _waiting(ctx)
    for message in messages:
        if (text := message[:NOTICE_LENGTH]) not in waiting and len(waiting) < MOST_NOTICES:
            waiting.append(text)
            ctx.work.on_rollback(waiting.clear)


def take_notices(ctx: Context) -> list[str]:
    """The notices that no reply has carried yet."""
    waiting = _waiting(ctx)
    taken, waiting[:] = list(waiting), []
    return taken
