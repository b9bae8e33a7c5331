import argparse
import pkgutil
import sys
from contextlib import redirect_stdout
from importlib import import_module
from types import ModuleType
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from handrail.management import subcommands


class Command(BaseCommand):
    help = "Work with Handrail's tools, tokens and servers."

    def add_arguments(self, parser: CommandParser) -> None:
        choices = parser.add_subparsers(dest="subcommand", required=True, metavar="SUBCOMMAND")
        for found in pkgutil.iter_modules(subcommands.__path__):
            module = _module(found.name)
            text = module.__doc__ or ""
            subparser = choices.add_parser(found.name, help=text.partition("\n")[0], description=text)
            module.add_arguments(subparser)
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
        _module(subcommand).run(self, **options)


def _module(name: str) -> ModuleType:
    return import_module(f"{subcommands.__name__}.{name}")
