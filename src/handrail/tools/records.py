"""Named, typed values compiled by pydantic: what inputs and outputs share."""

from collections.abc import Mapping
from typing import Any

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, with_config
from pydantic.errors import PydanticInvalidForJsonSchema
from pydantic.json_schema import JsonSchemaMode
from typing_extensions import TypedDict

from handrail.tools.errors import DefinitionError
from handrail.tools.schemas import Generator, inline
from handrail.tools.shapes import Shape

_CONFIG = ConfigDict(
    arbitrary_types_allowed=True,
    allow_inf_nan=False,
    revalidate_instances="always",
    ser_json_bytes="base64",
    val_json_bytes="base64",
    ser_json_inf_nan="constants",
)


def record_of(fields: Mapping[str, Any]) -> type:
    """A record type with these fields. Unlike a pydantic model, it reserves no names."""
    record: type = with_config(_CONFIG)(TypedDict("Record", dict(fields)))  # type: ignore[operator]
    return record


class Record:
    """A record type's validator, schema and shape."""

    def __init__(self, record: type, mode: JsonSchemaMode) -> None:
        try:
            self.adapter: TypeAdapter[Any] = TypeAdapter(record)
            self.schema = inline(self.adapter.json_schema(mode=mode, schema_generator=Generator))
        except PydanticInvalidForJsonSchema as error:
            raise DefinitionError(
                f"A type cannot travel as JSON ({error.message}). Use JSON types, dates, decimals, enums, "
                "Django models, or lists, mappings and records of them."
            ) from error
        except PydanticUserError as error:
            raise DefinitionError(error.message) from error
        self.shape = Shape(self.schema)
