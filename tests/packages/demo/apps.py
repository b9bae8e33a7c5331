from importlib import import_module
from pkgutil import iter_modules

from django.apps import AppConfig


class DemoConfig(AppConfig):
    """Each module holds one package's models, admins, exposures and starting rows, and its ``CASES``."""

    name = "tests.packages.demo"

    def ready(self):
        modules = [import_module(f"{self.name}.{module.name}") for module in iter_modules([self.path])]
        self.cases = {name: case for module in modules for name, case in getattr(module, "CASES", {}).items()}
