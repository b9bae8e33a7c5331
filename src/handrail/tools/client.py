"""The gateway from a running tool to its caller."""

from typing import Any

from handrail.tools.errors import ToolError


class Client:
    """A caller that can take no question. Callers that can do more override these methods."""

    def sample(self, *args: Any, **kwargs: Any) -> Any:
        raise ToolError("This tool needs a language model from its caller, and this caller offers none.")

    def elicit(self, *args: Any, **kwargs: Any) -> Any:
        raise ToolError("This tool needs to ask the user a question, and this caller cannot show one.")

    def progress(self, *args: Any, **kwargs: Any) -> None:
        """Dropped: nobody is listening."""

    def log(self, *args: Any, **kwargs: Any) -> None:
        """Dropped: nobody is listening."""
