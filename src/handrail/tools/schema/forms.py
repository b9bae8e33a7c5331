"""This module turns a record type into a flat form that a person can fill in."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from django.db.models import Choices
from django.utils.translation import get_language
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from handrail.exceptions import DefinitionError
from handrail.tools.schema.json_schema import Schema, inline, plain_optionals

_FORMATS = ("email", "uri", "date", "date-time")


class _Generator(GenerateJsonSchema):
    """This generator labels Django's choices."""

    def enum_schema(self, schema: core_schema.EnumSchema) -> JsonSchemaValue:
        if issubclass(schema["cls"], Choices):
            options = [{"const": str(member.value), "title": str(member.label)} for member in schema["cls"]]
            return {"type": "string", "oneOf": options}
        return super().enum_schema(schema)


class Form:
    """A form holds a record's flat schema, and validates the answer."""

    def __init__(self, record: type[Any]) -> None:
        self._record = record
        self._adapter: TypeAdapter[Any] = TypeAdapter(record)
        whole = plain_optionals(inline(self._adapter.json_schema(schema_generator=_Generator)))
        if "properties" not in whole:
            raise DefinitionError(f"{record!r} is no form. Give elicit a pydantic model, a dataclass or a TypedDict.")
        self._values: dict[str, dict[str, Any]] = {}
        """A form's choices are text. This has the value that each stands for, by field."""
        self.schema: Schema = {
            "type": "object",
            "properties": {name: self._field(name, field) for name, field in whole["properties"].items()},
            "required": whole.get("required", []),
        }

    def read(self, values: Mapping[str, Any]) -> Any:
        # Clients send an optional field that the user left alone as "" or null.
        required = self.schema["required"]
        return self._adapter.validate_python(
            {
                name: self._chosen(name, value)
                for name, value in values.items()
                if name in required or value not in ("", None)
            }
        )

    def _chosen(self, name: str, sent: Any) -> Any:
        if isinstance(sent, list):
            return [self._chosen(name, one) for one in sent]
        return self._values.get(name, {}).get(sent, sent) if isinstance(sent, str) else sent

    def _as_text(self, name: str, field: Schema) -> Schema:
        """Return a field with its choices, if it has any, as text."""
        values = field.get("enum", [field["const"]] if "const" in field else None)
        if values is None or field.get("type") == "boolean":
            return field
        self._values[name] = {str(value): value for value in values if value is not None}
        rest = {key: value for key, value in field.items() if key != "const"}
        return rest | {"type": "string", "enum": list(self._values[name])}

    def _field(self, name: str, field: Schema) -> Schema:
        if options := [option for option in field.get("anyOf", ()) if option.get("type") != "null"]:
            # A form has one control for a field, and text can hold any of a union's values, such as a decimal.
            texts = [option for option in options if option.get("type") == "string"]
            field = (texts or options)[0] | {key: value for key, value in field.items() if key != "anyOf"}
        if field.get("format") == "password":
            raise DefinitionError(
                f"{self._record.__name__}.{name} is a secret, and a form's answer passes through the client. "
                "Send the user to a page of the site, with url=."
            )
        field = {key: value for key, value in field.items() if key != "format" or value in _FORMATS}
        field.pop("pattern", None)
        field = self._as_text(name, field)
        field.setdefault("title", name.replace("_", " ").capitalize())
        if field.get("type") == "string" and "default" in field:
            field["default"] = str(field["default"])
        if field.get("type") in ("string", "number", "integer", "boolean"):
            return field
        items = self._as_text(name, field.get("items", {}))
        if "oneOf" in items or (items.get("type") == "string" and "enum" in items):
            if "default" in field:
                field["default"] = list(map(str, field["default"]))
            return field | {"items": {"anyOf": items["oneOf"]} if "oneOf" in items else items}
        raise DefinitionError(
            f"A form cannot show {self._record.__name__}.{name}. Use text, a number, a boolean, a choice or a list of "
            "choices."
        )


def form_of(record: Any) -> Form:
    return _form(record, get_language())


@lru_cache(maxsize=256)
def _form(record: type[Any], language: str | None) -> Form:
    """Cache a form for each language, since the labels of Django's choices are translated."""
    return Form(record)
