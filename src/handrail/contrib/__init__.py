"""One module for each outside package that Handrail cannot understand through the admin's views and forms alone.

A module has the name that its package is imported under. It uses only Handrail's public names, so a site could have
written it.
"""

from importlib import import_module
from importlib.util import find_spec
from pkgutil import iter_modules


def load() -> None:
    """Import the module of each package that is installed."""
    for module in iter_modules(__path__):
        if not module.ispkg and find_spec(module.name) is not None:
            import_module(f"{__name__}.{module.name}")
