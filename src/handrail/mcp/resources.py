"""Resources: documents that a client reads by URI."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from django.core.exceptions import ObjectDoesNotExist
from django.http import Http404
from django.utils.functional import Promise

from handrail.mcp.content import contents
from handrail.mcp.jsonrpc import Json, present
from handrail.mcp.readers import Completer, Reader
from handrail.tools import DefinitionError, InputError, ResourceBlock
from handrail.tools.outputs import encoded
from handrail.tools.permissions import PermissionLike

if TYPE_CHECKING:
    from mcp.shared.uri_template import UriTemplate


class NotFound(InputError):
    """The URI fits a template, and there is nothing there."""


class Resource(Reader):
    """Made by ``@resource``. A URI with ``{variables}`` is a template, and each variable is an input."""

    kind = "Resource"
    extensions: ClassVar[Mapping[str, Json]] = {}
    """Protocol extensions that a server advertises because it has this kind of resource."""

    def __init__(
        self,
        uri: str,
        function: Callable[..., Any],
        *,
        mime_type: str | None = None,
        watch: bool = False,
        **declared: Any,
    ) -> None:
        super().__init__(function, **declared)
        if not isinstance(uri, str) or not re.match(r"[A-Za-z][A-Za-z0-9+.-]*:\S+$", uri):
            raise DefinitionError(f"{self.owner} needs a URI with a scheme and no spaces, such as 'blog://style'.")
        self.uri = uri
        self.mime_type = mime_type
        self.watch = watch
        self.variables = [name for group in re.findall(r"\{(.*?)\}", uri) for name in re.findall(r"\w+", group)]

    def check(self) -> None:
        super().check()
        schema = self.tool.inputs.schema
        if unknown := [name for name in self.variables if name not in schema["properties"]]:
            raise DefinitionError(f"{self.owner} has {{{unknown[0]}}} in its URI. Add a parameter of that name.")
        if unfilled := [name for name in schema.get("required", ()) if name not in self.variables]:
            raise DefinitionError(
                f"{self.owner} needs {unfilled[0]}. Put {{{unfilled[0]}}} in its URI, or give it a default."
            )

    @cached_property
    def _template(self) -> "UriTemplate":
        from mcp.shared.uri_template import UriTemplate

        return UriTemplate.parse(self.uri)

    def match(self, uri: str) -> Mapping[str, Any] | None:
        """The inputs that ``uri`` gives this template, or ``None`` if it does not fit."""
        return self._template.match(uri)

    @cached_property
    def entry(self) -> Json:
        where = {"uriTemplate" if self.variables else "uri": self.uri}
        described = present(title=self.title, description=self.description, mimeType=self.mime_type, _meta=self.meta)
        return {**where, "name": self.name, **described}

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
    uri: str,
    *,
    permission: "PermissionLike | None" = None,
    name: str | None = None,
    title: str | None = None,
    description: str | None = None,
    mime_type: str | None = None,
    meta: Mapping[str, Any] | None = None,
    complete: Mapping[str, Completer] | None = None,
    watch: bool = False,
) -> Callable[[Callable[..., Any]], Resource]:
    """Serve a typed function's text, bytes or JSON value at ``uri``. ``permission`` is required.

    With ``watch``, a client may subscribe: the function then runs every few seconds, and a change is announced.
    """
    if callable(uri):
        raise DefinitionError('@resource needs arguments, such as @resource("blog://style", permission=ANY_USER).')

    def define(function: Callable[..., Any]) -> Resource:
        defined = Resource(
            uri,
            function,
            permission=permission,
            name=name,
            title=title,
            description=description,
            mime_type=mime_type,
            meta=meta,
            complete=complete,
            watch=watch,
        )
        defined.check()
        return defined

    return define
