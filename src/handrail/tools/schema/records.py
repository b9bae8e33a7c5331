"""A record is a set of named, typed values. Inputs and outputs are both records."""

from collections.abc import Mapping
from typing import Any

from django.db.models import Model
from django.utils.functional import Promise
from pydantic import ConfigDict, PydanticUserError, TypeAdapter, with_config
from pydantic.errors import PydanticInvalidForJsonSchema
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from pydantic_core import core_schema
from typing_extensions import TypedDict

from handrail.exceptions import DefinitionError
from handrail.tools.schema.json_schema import ENTITY, NUMERAL, Schema, inline, rewrite
from handrail.tools.schema.shapes import Shape

_CONFIG = ConfigDict(
    arbitrary_types_allowed=True,
    allow_inf_nan=False,
    revalidate_instances="always",
    ser_json_bytes="base64",
    val_json_bytes="base64",
    ser_json_inf_nan="constants",
)


def record_of(fields: Mapping[str, Any]) -> type:
    """Return a record type with these fields. Unlike a pydantic model, it reserves no names."""
    record: type = with_config(_CONFIG)(TypedDict("Record", dict(fields)))  # type: ignore[operator]
    return record


class _Generator(GenerateJsonSchema):
    """This generator marks decimals and model instances, and refuses an entity as a key."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}

    def is_instance_schema(self, schema: core_schema.IsInstanceSchema) -> Schema:
        if issubclass(schema["cls"], Model):
            return {ENTITY: schema["cls"]}
        return super().is_instance_schema(schema)

    def generator_schema(self, schema: core_schema.GeneratorSchema) -> Schema:
        return self.handle_invalid_for_json_schema(schema, "an iterator, which would be checked only as it is read")

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> Schema:
        # A decimal may be written as a string, but it is not free text.
        return rewrite(
            super().decimal_schema(schema),
            lambda node: node | {NUMERAL: True} if node.get("type") == "string" else node,
        )

    def dict_schema(self, schema: core_schema.DictSchema) -> Schema:
        if "keys_schema" in schema and ENTITY in self.generate_inner(schema["keys_schema"]):
            raise DefinitionError("An entity cannot be a mapping's key. Use a list of records that each hold one.")
        described = super().dict_schema(schema)
        # This is the default. An input keeps it, since some clients take an object without it for one without keys.
        if self.mode == "serialization" and described.get("additionalProperties") is True:
            del described["additionalProperties"]
        return described


def _with_plain_text(node: Schema) -> Schema:
    return {key: str(value) if isinstance(value, Promise) else value for key, value in node.items()}


class Record:
    """This holds a record type's validator, schema and shape."""

    def __init__(self, record: type, mode: JsonSchemaMode) -> None:
        models: list[type] = []

        class NotingGenerator(_Generator):
            def model_schema(self, schema: core_schema.ModelSchema) -> Schema:
                models.append(schema["cls"])
                return super().model_schema(schema)

        try:
            self.adapter: TypeAdapter[Any] = TypeAdapter(record)
            schema = self.adapter.json_schema(mode=mode, schema_generator=NotingGenerator)
        except PydanticInvalidForJsonSchema as error:
            raise DefinitionError(
                f"A type cannot travel as JSON ({error.message}). Use JSON types, dates, decimals, enums, "
                "Django models, or lists, mappings and records of them. Declare a QuerySet as a list of its model."
            ) from error
        except PydanticUserError as error:
            raise DefinitionError(error.message) from error
        self.schema = rewrite(inline(schema), _with_plain_text)
        self.shape = Shape(self.schema)
        self.has_models = bool(models)
        """Whether a pydantic model is among the types, at any depth."""
