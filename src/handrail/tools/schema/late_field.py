"""Handrail's own tools describe their inputs with this ``Field``, which spares every command the import of pydantic."""

from typing import Annotated, Any

from pydantic_core import CoreSchema


class Field:
    """This annotation takes the keywords of ``pydantic.Field``, and stands for it once the tool is compiled."""

    def __init__(self, **options: Any) -> None:
        self._options = options

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> CoreSchema:
        import pydantic

        schema: CoreSchema = handler.generate_schema(Annotated[source, pydantic.Field(**self._options)])
        return schema
