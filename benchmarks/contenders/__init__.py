"""Who is timed. Each runs in a process and a database of its own, with only its own apps installed.

A contender's module has ``application(work)``, ``issue_token(user)`` and, for the entity works, ``EXCHANGES``.
"""

from dataclasses import dataclass
from importlib import import_module

OWN_TOOLS = ("read", "add", "tools", "permitted-tools")
ENTITIES = ("load", "list", "update", "load-custom", "list-custom", "update-custom")


@dataclass(frozen=True)
class Contender:
    distribution: str
    module: str
    works: tuple[str, ...]
    apps: tuple[str, ...] = ()
    asgi: bool = False

    def load(self):
        return import_module(f"{__name__}.{self.module}")


CONTENDERS = {
    "handrail": Contender("django-handrail", "with_handrail", OWN_TOOLS + ENTITIES, ("handrail",)),
    "django-mcpz": Contender("django-mcpz", "with_mcpz", OWN_TOOLS, ("django_mcpz", "django_mcpz.bearer_tokens")),
    "sdk": Contender("mcp", "with_sdk", OWN_TOOLS, asgi=True),
    "fastmcp": Contender("fastmcp", "with_fastmcp", OWN_TOOLS, asgi=True),
    "django-admin-mcp": Contender("django-admin-mcp", "with_admin_mcp", ENTITIES, ("django_admin_mcp",)),
    "floor": Contender("Django", "bare", ("read", "add", "update", "load-custom", "list-custom"), ("handrail",)),
}
