"""Sorting any exception into a failure category."""

import logging
from collections.abc import Iterator

from django.core.exceptions import NON_FIELD_ERRORS, PermissionDenied, ValidationError

from handrail.tools.errors import AccessError, CallError, InputError, Problem, ToolError
from handrail.tools.work import is_timeout

logger = logging.getLogger("handrail")


def categorise(error: Exception, name: str) -> CallError:
    """What the caller may be told about an exception raised in the tool ``name``."""
    if isinstance(error, CallError):
        return error
    if isinstance(error, ValidationError):
        return InputError(problems=validation_problems(error))
    if isinstance(error, PermissionDenied):
        # Django's own 403 page does not show this exception's text, so sites do not write it for users.
        return AccessError()
    if is_timeout(error):
        logger.warning("%s met the database's statement timeout", name, exc_info=error)
        return InputError(
            "The database stopped a query that took too long. Narrow it: filter by a range of ids or dates, leave out "
            "search and order, or follow fewer relations. If it is narrow already, the database is busy: try later."
        )
    logger.error("%s failed", name, exc_info=error)
    return ToolError(f"{name} failed with {type(error).__name__}. The details are in the site's log.")


def validation_problems(error: ValidationError) -> Iterator[Problem]:
    """Django's validation messages, each under its field."""
    for field, messages in ValidationError(error.update_error_dict({})).message_dict.items():
        for message in messages:
            yield Problem(() if field == NON_FIELD_ERRORS else (field,), message)
