"""This module converts forms for revision 2025-06-18, which has neither titled choices nor lists of choices.

A list becomes a checkbox for each choice.
"""

from handrail.mcp.protocol.jsonrpc import Json, present


def old_schema(schema: Json) -> Json:
    fields: Json = {}
    for name, field in schema["properties"].items():
        fields |= _checkboxes(name, field) if field["type"] == "array" else {name: _named_choices(field)}
    required = {"required": [name for name in schema["required"] if name in fields]} if "required" in schema else {}
    return schema | {"properties": fields} | required


def from_old_answer(schema: Json, content: Json) -> Json:
    """Return an answer to ``old_schema(schema)`` as an answer to ``schema``."""
    answer = dict(content)
    for name, field in schema["properties"].items():
        if field["type"] == "array":
            default = field.get("default", ())
            boxes = {value: answer.pop(_box(name, value), None) for value in _choices(field)}
            if name in schema["required"] or any(ticked is not None for ticked in boxes.values()):
                answer[name] = [value for value, ticked in boxes.items() if _is_ticked(ticked, value in default)]
    return answer


def _is_ticked(sent: object, default: bool) -> bool:
    return default if sent is None else sent is True


def _named_choices(field: Json) -> Json:
    rest = dict(field)
    if options := rest.pop("oneOf", None):
        rest |= {"enum": [option["const"] for option in options], "enumNames": [option["title"] for option in options]}
    return rest


def _checkboxes(name: str, field: Json) -> Json:
    return {
        _box(name, value): present(
            type="boolean",
            title=f"{field['title']}: {title}",
            description=field.get("description"),
            default=value in field.get("default", ()),
        )
        for value, title in _choices(field).items()
    }


def _box(name: str, value: str) -> str:
    return f"{name}:{value}"


def _choices(field: Json) -> dict[str, str]:
    """Return the title of each of a list's choices."""
    items = field["items"]
    if "enum" in items:
        return {value: value for value in items["enum"]}
    return {option["const"]: option["title"] for option in items["anyOf"]}
