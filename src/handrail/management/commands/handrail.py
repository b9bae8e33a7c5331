"""This is ``manage.py handrail``."""

import argparse
import inspect
import sys
from contextlib import redirect_stdout
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from handrail.management import access, jobs, tools, upkeep, uploads  # noqa: F401 - they register the subcommands
from handrail.management.base import SUBCOMMANDS


class Command(BaseCommand):
    """The command runs one of the functions that ``@subcommand`` has registered."""

    help = "Work with Handrail's tools, tokens and servers."

    def add_arguments(self, parser: CommandParser) -> None:
        choices = parser.add_subparsers(dest="subcommand", required=True, metavar="SUBCOMMAND")
        for name, (run, arguments) in sorted(SUBCOMMANDS.items()):
            text = inspect.getdoc(run) or ""
            subparser = choices.add_parser(name, help=text.partition("\n")[0], description=text)
            for add_to in arguments:
                add_to(subparser)
            # People put Django's own options last, where the subcommand's parser is the one that meets them.
            hidden: dict[str, Any] = {"help": argparse.SUPPRESS, "default": argparse.SUPPRESS}
            for option in ("--settings", "--pythonpath"):
                subparser.add_argument(option, **hidden)
            subparser.add_argument("-v", "--verbosity", type=int, choices=range(4), **hidden)
            for option in ("--traceback", "--no-color", "--force-color", "--skip-checks"):
                subparser.add_argument(option, action="store_true", **hidden)

    def execute(self, *args: Any, **options: Any) -> Any:
        # Programs read this command's output, and the site's URLs, admin classes and tools may print.
        with redirect_stdout(sys.stderr):
            return super().execute(*args, **options)

    def handle(self, *args: Any, subcommand: str, **options: Any) -> None:
        run, _ = SUBCOMMANDS[subcommand]
        run(self, **options)
