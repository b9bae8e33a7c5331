"""This module defines resources and prompts."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, wraps
from typing import Any, ClassVar, Self, TypeAlias, TypedDict, Unpack

from django.core.exceptions import ObjectDoesNotExist
from django.http import Http404
from django.utils.functional import Promise
from pydantic_core import from_json

from handrail.mcp.catalogue import INVOKER
from handrail.mcp.protocol.formats import chat_message, contents, icon_list
from handrail.mcp.protocol.jsonrpc import Json, present
from handrail.tools import Block, Context, DefinitionError, InputError, Permission, ResourceBlock, Tool
from handrail.tools.client import Message
from handrail.tools.icons import Icons, as_icons
from handrail.tools.json_text import encoded
from handrail.tools.permissions import PermissionLike
from handrail.tools.schema.json_schema import Schema
from handrail.tools.schema.problems import BrokenOutput
from handrail.tools.schema.signatures import Signature, synchronous
from handrail.tools.wording import nearest

Completer: TypeAlias = Iterable[Any] | Callable[[Context, str, Mapping[str, str]], Iterable[Any]]


class Options(TypedDict, total=False):
    """Both ``@resource`` and ``@prompt`` take these keywords."""

    permission: "PermissionLike | None"
    name: str | None
    title: str | None
    description: str | None
    meta: Mapping[str, Any] | None
    icons: Icons
    complete: Mapping[str, Completer] | None


class Reader:
    """A reader is a resource or a prompt: a typed function that runs through the pipeline as a read.

    Its ``tool`` is in no catalogue, and has one output, ``result``, which ``render`` makes.
    """

    kind: ClassVar[str]

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        permission: "PermissionLike | None" = None,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        meta: Mapping[str, Any] | None = None,
        icons: Icons = (),
        complete: Mapping[str, Completer] | None = None,
    ) -> None:
        self.function = function
        self.name = name or function.__name__
        self.title = str(title) if title else None
        self.description = str(description or inspect.getdoc(function) or "") or None
        self.meta: Mapping[str, Any] | None = from_json(encoded(dict(meta))) if meta else None
        self.icons = as_icons(icons)
        self.completers = dict(complete or {})
        self.owner = f"{self.kind} {self.name!r}"
        self.tool = Tool(
            signature=Signature(self._rendering(function), Context),
            name=re.sub(r"[^A-Za-z0-9_-]", "_", self.name)[:64],
            title=self.title or self.name,
            description=self.description or self.name,
            permission=Permission.of(permission, self.owner),
            operation="read",
            destructive=False,
            idempotent=True,
            open_world=False,
        )

    def _rendering(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def rendering(**inputs: Any) -> Any:
            return self.render(lambda: synchronous(function)(**inputs))

        rendering.__annotations__ = {**function.__annotations__, "return": list[dict[str, Any]]}
        return rendering

    def render(self, call: Callable[[], Any]) -> list[dict[str, Any]]:
        raise NotImplementedError

    def checked(self) -> Self:
        """Compile the function, so that a wrong definition fails where it is made."""
        inputs = self.tool.inputs.schema["properties"]
        for name in self.completers:
            if name not in inputs:
                raise DefinitionError(f"{self.owner} has no input {name!r} to complete. {nearest(name, inputs)}")
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @property
    def schema(self) -> Schema:
        return self.tool.definition(INVOKER).input_schema

    def _description(self) -> Json:
        """Return what the entries of resources and of prompts have in common."""
        icons = icon_list(self.icons)
        return present(name=self.name, title=self.title, description=self.description, icons=icons, _meta=self.meta)

    def completions(self, ctx: Context, name: str, typed: str, others: Mapping[str, str]) -> Iterable[str]:
        """Suggest values for the input ``name``, given what has been typed and the other inputs."""
        source = self.completers.get(name, self.schema["properties"].get(name, {}).get("enum", ()))
        if callable(source) and not isinstance(source, Iterable):
            return map(str, synchronous(source)(ctx, typed, others))
        return (value for value in map(str, source) if value.casefold().startswith(typed.casefold()))


class NotFound(InputError):
    """The URI fits a template, and there is nothing there."""


class Resource(Reader):
    """A resource is a document that a client reads by URI. A URI's ``{variables}`` are its inputs."""

    kind = "Resource"
    extensions: ClassVar[Mapping[str, Json]] = {}
    """A server that has this kind of resource advertises these extensions."""

    def __init__(
        self,
        uri: str,
        function: Callable[..., Any],
        *,
        mime_type: str | None = None,
        watch: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(function, **options)
        if not isinstance(uri, str) or not re.match(r"[A-Za-z][A-Za-z0-9+.-]*:\S+$", uri):
            raise DefinitionError(f"{self.owner} needs a URI with a scheme and no spaces, such as 'blog://style'.")
        self.uri = uri
        self.mime_type = mime_type
        self.watch = watch
        self.variables = [name for group in re.findall(r"\{(.*?)\}", uri) for name in re.findall(r"\w+", group)]

    def checked(self) -> Self:
        super().checked()
        schema = self.tool.inputs.schema
        if unknown := [name for name in self.variables if name not in schema["properties"]]:
            raise DefinitionError(f"{self.owner} has {{{unknown[0]}}} in its URI. Add a parameter of that name.")
        if unfilled := [name for name in schema.get("required", ()) if name not in self.variables]:
            raise DefinitionError(
                f"{self.owner} needs {unfilled[0]}. Put {{{unfilled[0]}}} in its URI, or give it a default."
            )
        return self

    @cached_property
    def _template(self) -> Any:
        from mcp.shared.uri_template import UriTemplate

        return UriTemplate.parse(self.uri)

    def match(self, uri: str) -> Mapping[str, Any] | None:
        """Return the inputs that ``uri`` gives, or ``None`` if it does not fit the template."""
        inputs: Mapping[str, Any] | None = self._template.match(uri) if self.variables else {}
        return inputs

    @cached_property
    def entry(self) -> Json:
        where = {"uriTemplate" if self.variables else "uri": self.uri}
        return where | self._description() | present(mimeType=self.mime_type)

    def render(self, call: Callable[[], Any]) -> list[Json]:
        try:
            value = call()
        except (Http404, ObjectDoesNotExist):
            value = None
        data: str | bytes
        if value is None:
            raise NotFound("There is nothing at this URI.")
        if isinstance(value, bytes):
            data, usual = value, "application/octet-stream"
        elif isinstance(value, str | Promise):
            data, usual = str(value), "text/plain"
        else:
            data, usual = encoded(value).decode(), "application/json"
        return [contents(ResourceBlock(self.uri, data, self.mime_type or usual), self.meta)]


def resource(
    uri: str, *, mime_type: str | None = None, watch: bool = False, **options: Unpack[Options]
) -> Callable[[Callable[..., Any]], Resource]:
    """Serve a typed function's text, bytes or JSON value at ``uri``. ``permission`` is required.

    With ``watch``, a client may subscribe: the function then runs every few seconds, and a change is announced.
    """
    if callable(uri):
        raise DefinitionError('@resource needs arguments, such as @resource("blog://style", permission=ANY_USER).')
    return lambda function: Resource(uri, function, mime_type=mime_type, watch=watch, **options).checked()


class Prompt(Reader):
    """A prompt gives messages that a user picks from the client's menu."""

    kind = "Prompt"

    @property
    def entry(self) -> Json:
        required = self.schema.get("required", ())
        arguments = [
            present(name=name, description=field.get("description"), required=name in required)
            for name, field in self.schema["properties"].items()
        ]
        return self._description() | {"arguments": arguments}

    def render(self, call: Callable[[], Any]) -> list[Json]:
        value = call()
        parts = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(part, str | Promise | Message | Block) for part in parts):
            raise BrokenOutput("a prompt returns text, a block, a Message or a list of them")
        return [chat_message(part if isinstance(part, Message) else Message(part)) for part in parts]


def prompt(function: None = None, /, **options: Unpack[Options]) -> Callable[[Callable[..., Any]], Prompt]:
    """Make a typed function a prompt. It returns text, blocks or ``Message`` values. ``permission`` is required."""
    if function is not None:
        raise DefinitionError('@prompt needs arguments, such as @prompt(permission="blog.view_article").')
    return lambda function: Prompt(function, **options).checked()
