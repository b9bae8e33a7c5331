"""What a model that is held to a schema can write, and the providers' rules for such a schema."""

import json

from google.genai import types
from jsonschema import Draft202012Validator
from pydantic_ai.profiles.openai import OpenAIJsonSchemaTransformer


def nodes(schema):
    yield schema
    for child in [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]:
        yield from nodes(child)
    if "items" in schema:
        yield from nodes(schema["items"])


def check_strict(schema):
    """Pydantic AI's own judge of strict mode, and the rules that it does not check."""
    judge = OpenAIJsonSchemaTransformer(schema, strict=None)
    judge.walk()
    assert judge.is_strict_compatible or not schema["properties"], schema
    for node in nodes(schema):
        assert "type" in node or "anyOf" in node, node
        if node.get("type") == "object":
            assert node["additionalProperties"] is False
            assert node["required"] == list(node["properties"])


def check_gemini(schema):
    """The SDK's own type, which refuses unknown keywords, and the rules that only the service applies."""
    types.Schema.model_validate(schema)
    for node in nodes(schema):
        assert not {"additionalProperties", "$ref", "default"} & node.keys(), node
        assert node.keys() == {"anyOf"} or node["type"] != "null", node
        assert node.get("type") != "object" or node["properties"], node
        assert node.get("type") != "array" or node["items"], node
        assert "enum" not in node or (node["type"] == "string" and all(node["enum"])), node
        assert node.get("format", "date-time") == "date-time", node


def written(value, schema):
    """``value`` in the first way that the schema allows. It fails if there is none."""
    ways = [*_ways(value, schema)]
    assert ways, f"{value!r} cannot be written under {schema}"
    return ways[0]


def _ways(value, schema):
    properties = schema.get("properties", {})
    if "anyOf" in schema:
        for option in sorted(schema["anyOf"], key=lambda option: "_json" in option.get("properties", ())):
            yield from _ways(value, option)
    elif value is None and schema.get("nullable"):
        yield None
    elif "_json" in properties:
        yield {"_json": json.dumps(value)}
    elif schema["type"] == "object" and isinstance(value, dict) and value.keys() <= properties.keys():
        complete = dict.fromkeys(schema.get("required", ())) | value
        ways = {name: [*_ways(item, properties[name])] for name, item in complete.items()}
        if all(ways.values()):
            yield {name: found[0] for name, found in ways.items()}
    elif schema["type"] == "array" and isinstance(value, list):
        yield [written(item, schema["items"]) for item in value]
    elif Draft202012Validator(schema).is_valid(value):
        yield value
