"""Finding and replacing a passage in a long text, whatever its line ends."""

import re

from handrail.tools import InputError
from handrail.tools.wording import quoted

_NEAR_MISS = 200
"""A loose search costs the passage's length at each place in the text, so only short ones get it."""
_LINE_END = re.compile(r"\r\n|\r|\n")


def pattern_for(passage: str, *, any_case: bool = False) -> re.Pattern[str]:
    lines = map(re.escape, _LINE_END.split(passage))
    return re.compile(r"(?:\r\n|\r(?!\n)|\n)".join(lines), re.IGNORECASE if any_case else re.NOFLAG)


def replaced(text: str, find: str, replace: str, *, every: bool) -> tuple[str, int]:
    """``text`` with the passage replaced, and how many times. New lines end as the text's do."""
    pattern = pattern_for(find)
    first = pattern.search(text)
    if first is None:
        raise InputError(f"This text is not in the field. {_near_miss(text, find)}", path="find")
    after_first = first.start() + (2 if text.startswith("\r\n", first.start()) else 1)
    if not every and pattern.search(text, after_first):
        raise InputError(
            f"This text is in the field {max(2, len(pattern.findall(text)))} times. Add the words around the one that "
            "you mean, or pass all=true.",
            path="find",
        )
    if line_end := _LINE_END.search(text, first.start()) or _LINE_END.search(text):
        replace = _LINE_END.sub(line_end[0], replace)
    return pattern.subn(lambda match: replace, text)


def _near_miss(text: str, find: str) -> str:
    """The passage as the text has it, if it differs only in case, spaces or quotation marks."""
    loose = r"\s+".join(re.sub(r"['\"‘’“”]", "['\"‘’“”]", re.escape(word)) for word in find.split())  # noqa: RUF001
    match = re.search(loose, text, re.IGNORECASE) if loose and len(find) <= _NEAR_MISS else None
    if match is None:
        return "Look for it with field_get_value's find."
    return f"The field has {quoted(match[0], 2 * _NEAR_MISS)}; send that."
