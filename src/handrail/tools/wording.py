"""Error messages share these phrases."""

import difflib
import json
from collections.abc import Iterable, Mapping

SHOWN_NAMES = 20


def quoted(value: object, limit: int = 80) -> str:
    """Return a caller's value as one short line, safe to put in a message."""
    text = value if isinstance(value, str) else repr(value)
    cut = text[:limit].encode(errors="replace").decode()
    return json.dumps(f"{cut}…" if len(text) > limit else cut, ensure_ascii=False)


def listed(names: Iterable[str]) -> str:
    """Join names with commas. A long list is cut and counted."""
    every = list(names)
    rest = len(every) - SHOWN_NAMES
    return ", ".join(every[:SHOWN_NAMES]) + (f" and {rest} more" if rest > 0 else "")


def nearest(name: object, names: Iterable[str], noun: str = "names", labels: Mapping[str, str] | None = None) -> str:
    """Return a sentence that leads from a wrong name to a right one. It lists each name with its label, if any."""
    every = list(names)
    if not every:
        return f"There are no {noun}."
    folded = {candidate.casefold(): candidate for candidate in every}
    wanted = str(name)[:100].casefold()
    close = difflib.get_close_matches(wanted, folded, n=3)
    close = close or [candidate for candidate in folded if len(wanted) > 2 and wanted in candidate][:3]
    guess = f"Did you mean {' or '.join(quoted(folded[match]) for match in close)}? " if close else ""
    shown = (f"{each} ({labels[each]})" if labels and each in labels else each for each in every)
    return f"{guess}The {noun} are: {listed(shown)}."
