"""Reads and runs the code blocks of a page of the manual."""

import doctest
import re
import sys
import textwrap
from dataclasses import dataclass
from types import ModuleType

from tests.servers import ROOT

FENCE = re.compile(r"^(?P<indent> *)```(?P<language>\w*)\n(?P<code>.*?)^(?P=indent)```$", re.MULTILINE | re.DOTALL)
FILE = re.compile(r"# ([\w/.-]+\.\w+)")
OWN_IMPORT = re.compile(r"from blog\.agent_tools import (.+)")


@dataclass(frozen=True)
class Block:
    language: str
    code: str
    line: int

    @property
    def file(self):
        """The file that the block's first line names in a comment, such as '# blog/agent_tools.py'."""
        named = FILE.match(self.code)
        return named and named[1]


def blocks(page, *languages):
    """Return the blocks of a page, such as 'docs/tutorial.md', that are in one of the languages."""
    text = (ROOT / page).read_text()
    found = [
        Block(match["language"], textwrap.dedent(match["code"]), text.count("\n", 0, match.start("code")))
        for match in FENCE.finditer(text)
        if match["language"] in languages
    ]
    assert found, f"{page} has no block in {languages}"
    return found


def run(page, *, skip=(), **names):
    """Run a page from top to bottom in one new module, which starts with ``names``, and return that module.

    A ``python`` block is executed. A ``pycon`` block is a doctest, in which ``...`` matches anything. A block that
    contains one of the texts in ``skip`` is left out. The module can serve as a URLconf: ``settings.ROOT_URLCONF =
    module.__name__``.
    """
    module = ModuleType(re.sub(r"\W", "_", page))
    vars(module).update({"urlpatterns": [], **names})
    sys.modules[module.__name__] = module  # dataclasses and pydantic look annotations up there
    for block in blocks(page, "python", "pycon"):
        if any(text in block.code for text in skip):
            continue
        if block.language == "python":
            code = block.code
            for line in OWN_IMPORT.finditer(code):
                # An earlier block has defined these for that file, but in this module.
                if vars(module).keys() >= set(line[1].split(", ")):
                    code = code.replace(line[0], "")
            # The blank lines make a traceback point at the page's own line.
            exec(compile("\n" * block.line + code, ROOT / page, "exec"), vars(module))
        else:
            check_session(block, page, vars(module))
    return module


def check_session(block, page, namespace):
    session = doctest.DocTestParser().get_doctest(block.code, {}, page, page, block.line)
    session.globs = namespace
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(session, out=report.append, clear_globs=False).failed, "".join(report)
