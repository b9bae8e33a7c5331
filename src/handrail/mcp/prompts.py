"""Prompts: messages that a user picks from the client's menu."""

from collections.abc import Callable, Mapping
from typing import Any

from django.utils.functional import Promise

from handrail.mcp.content import turn
from handrail.mcp.jsonrpc import Json, present
from handrail.mcp.readers import Completer, Reader
from handrail.tools import Block, DefinitionError
from handrail.tools.client import Message
from handrail.tools.outputs import BrokenOutput
from handrail.tools.permissions import PermissionLike


class Prompt(Reader):
    """Made by ``@prompt``."""

    kind = "Prompt"

    @property
    def entry(self) -> Json:
        required = self.schema.get("required", ())
        arguments = [
            present(name=name, description=field.get("description"), required=name in required)
            for name, field in self.schema["properties"].items()
        ]
        return present(
            name=self.name, title=self.title, description=self.description, arguments=arguments, _meta=self.meta
        )

    def render(self, call: Callable[[], Any]) -> list[Json]:
        value = call()
        parts = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(part, str | Promise | Message | Block) for part in parts):
            raise BrokenOutput("a prompt returns text, a block, a Message or a list of them")
        return [turn(part if isinstance(part, Message) else Message(part)) for part in parts]


def prompt(
    function: None = None,
    /,
    *,
    permission: "PermissionLike | None" = None,
    name: str | None = None,
    title: str | None = None,
    description: str | None = None,
    meta: Mapping[str, Any] | None = None,
    complete: Mapping[str, Completer] | None = None,
) -> Callable[[Callable[..., Any]], Prompt]:
    """Make a typed function a prompt. It returns text, blocks or ``Message`` values. ``permission`` is required."""
    if function is not None:
        raise DefinitionError('@prompt needs arguments, such as @prompt(permission="blog.view_article").')

    def define(function: Callable[..., Any]) -> Prompt:
        defined = Prompt(
            function,
            permission=permission,
            name=name,
            title=title,
            description=description,
            meta=meta,
            complete=complete,
        )
        defined.check()
        return defined

    return define
