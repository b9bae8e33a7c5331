"""Django's own "was changed successfully" messages, which tell a caller nothing that its reply does not."""

import re
from functools import cache

from django.utils.translation import get_language, gettext, ngettext


def is_confirmation(message: str) -> bool:
    """Return whether this is one of them, and not a message of the site's own."""
    return _pattern(get_language()).fullmatch(message) is not None


@cache
def _pattern(language: str | None) -> re.Pattern[str]:
    choices = (".*".join(map(re.escape, re.split(r"%\(\w+\)s|\{\w+\}", text))) for text in _templates())
    return re.compile("|".join(choices), re.DOTALL)


def _templates() -> list[str]:
    """Return the messages in the active language, with their placeholders for a model's and a row's name."""
    added = gettext("The {name} “{obj}” was added successfully.")
    return [
        added,
        " ".join([added, gettext("You may edit it again below.")]),
        gettext("The {name} “{obj}” was added successfully. You may add another {name} below."),
        gettext("The {name} “{obj}” was changed successfully."),
        gettext("The {name} “{obj}” was changed successfully. You may edit it again below."),
        gettext("The {name} “{obj}” was changed successfully. You may add another {name} below."),
        gettext("The %(name)s “%(obj)s” was deleted successfully."),
        ngettext("%(count)s %(name)s was changed successfully.", "%(count)s %(name)s were changed successfully.", 1),
    ]
