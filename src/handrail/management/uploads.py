"""The subcommand that puts a file under a handle, as an upload link does."""

from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from handrail.conf import setting
from handrail.entities.drafts.uploads import store_upload
from handrail.management.base import argument, subcommand, write_text
from handrail.management.lookups import active_user, as_caller, caller_for
from handrail.management.sessions import session_arguments, session_of


@subcommand(
    "upload",
    argument("path"),
    argument("--user", required=True, metavar="USERNAME", help="The user whom the handle belongs to."),
    session_arguments,
)
def upload(command: BaseCommand, *, path: str, user: str, **options: Any) -> None:
    """Store a file and print its handle, for entity_import or a file field."""
    caller = caller_for(active_user(user), None, session=session_of(options))
    try:
        with Path(path).expanduser().open("rb") as source:
            content = source.read(setting("MAX_UPLOAD_BYTES") + 1)
    except OSError as error:
        raise CommandError(f"Cannot read {path}: {error.strerror}.") from None
    write_text(command, as_caller(caller, lambda ctx: store_upload(ctx.user, path, content)))
