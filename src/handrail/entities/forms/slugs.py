"""Making a slug as the admin's script does for ``prepopulated_fields``."""

import re
from functools import cache
from importlib.resources import files

# JavaScript's \s, which is not quite Python's.
_SPACES = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
# The page's regular expressions know no letter outside the Basic Multilingual Plane.
_UNWANTED = rf"[^-\w{_SPACES}]|[\U00010000-\U0010ffff]"
DEFAULT_LENGTH = 50


def urlify(text: str, max_length: int | None, *, allow_unicode: bool) -> str:
    """Do what ``URLify`` does in the admin's ``urlify.js``."""
    if not allow_unicode:
        text = text.translate(_transliterations())
    text = re.sub(_UNWANTED, "", text.lower(), flags=0 if allow_unicode else re.ASCII)
    # Spaces at the end become a hyphen, which goes with the last step.
    text = re.sub(f"[-{_SPACES}]+", "-", re.sub(f"^[{_SPACES}]+", "", text))
    return text[: max_length or DEFAULT_LENGTH].rstrip("-")


@cache
def _transliterations() -> dict[int, str]:
    """Read the tables of the installed Django's script, in which a later table overrules an earlier one."""
    script = files("django.contrib.admin").joinpath("static/admin/js/urlify.js").read_text("utf-8")
    tables = dict(re.findall(r"const (\w+) = [{\[](.*?)[}\]];", script, re.DOTALL))
    return {
        ord(letter): latin
        for name in re.findall(r"\w+", tables["ALL_DOWNCODE_MAPS"])
        for letter, latin in re.findall(r"""([^\s'"])['"]?: ['"](.*?)['"]""", tables[name])
    }
