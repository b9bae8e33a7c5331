"""Stands in for a model that starts with ``tools/list`` and nothing else, and counts what it must call."""

import json
import sys
from dataclasses import dataclass
from itertools import chain

from django.apps import apps

NAMING = ("filters", "fields", "order", "group_by", "values", "include", "key", "field")
"""The arguments that name fields."""


class Failed(Exception):
    """A call failed, or a job's result is wrong."""


@dataclass(frozen=True)
class Call:
    tool: str
    read: int
    """The bytes of the reply's content, which is what a model reads. An image counts as its base64."""
    sent: int
    """The bytes of the HTTP body, which has the outputs a second time as ``structuredContent``."""


class Agent:
    """An agent may not guess. Before it names a type or a field, it makes the call that tells it of that name."""

    def __init__(self, connection, *, verbose):
        self.connection, self.verbose = connection, verbose
        self.calls = []
        self.content = []
        """The content blocks of the last reply."""
        self.memory = {}
        """What one job leaves for a later one, as a conversation does."""
        self._types, self._fields = set(), set()

    def call(self, tool, /, **arguments):
        """Return a tool's outputs, after any discovery that its arguments depend on."""
        self._types = self._types or {each["type"] for each in self._send("entity_types", {})["types"]}
        models = []
        for step in arguments.get("steps", [{"arguments": arguments}]):
            models.append(model := self._model_of(step["arguments"], models))
            for path in paths_in(step["arguments"]):
                self._learn(model, path)
        return self._send(tool, arguments)

    def steps(self, *steps):
        """Return the outputs of each step, which is a tool's name and its arguments."""
        return self.call("run_steps", steps=[{"tool": tool, "arguments": each} for tool, each in steps])["results"]

    def carefully(self, tool, /, **arguments):
        """Make a dry run first, as is wise before a write to rows that have not been seen."""
        preview = self.call(tool, **arguments, dry_run=True)
        return self.call(tool, **arguments, **({"expect_count": preview["matched"]} if "matched" in preview else {}))

    def _send(self, tool, arguments):
        result, sent = self.connection.send("tools/call", name=tool, arguments=arguments)
        self.content = result["content"]
        read = sum(len((block.get("text") or block["data"]).encode()) for block in self.content)
        self.calls.append(Call(tool, read, sent))
        text = "\n".join(block.get("text", "[media]") for block in self.content)
        if self.verbose:
            print(f"> {tool} {json.dumps(arguments)}\n{text}\n", file=sys.stderr)
        if result["isError"]:
            raise Failed(f"{tool} failed: {self.content[0]['text']}")
        return result["structuredContent"]

    def _model_of(self, arguments, earlier):
        source = arguments.get("type") or arguments.get("entity") or arguments.get("copy_of")
        if isinstance(source, dict):
            return earlier[int(source["$from"].partition(".")[0])]
        if source and (label := source.partition(":")[0]) not in self._types:
            raise Failed(f"entity_types does not list {label}.")
        return source and apps.get_model(label)

    def _learn(self, model, path):
        """Describe each type along a path whose part of it is not known yet."""
        for name in path.lstrip("-").replace(".", "__").split("__"):
            if model is None or name == "id" or not (field := field_named(model, name)):
                continue  # a lookup, a period, or the id of an inline's row
            if (model, name) not in self._fields:
                self._note(model, self._send("entity_describe", {"type": model._meta.label_lower}))
            if (model, name) not in self._fields:
                raise Failed(f"entity_describe does not tell of {name} in {model._meta.label_lower}.")
            model = field.related_model

    def _note(self, model, description):
        parts = (description.get(part, ()) for part in ("fields", "new_fields", "columns", "relations"))
        for entry in chain.from_iterable(parts):
            self._fields.add((model, entry["name"]))
            if "fields" in entry:
                self._note(field_named(model, entry["name"]).related_model, entry)


def field_named(model, name):
    accessors = {each.get_accessor_name(): each for each in model._meta.related_objects}
    return (accessors | {each.name: each for each in model._meta.get_fields()}).get(name)


def paths_in(arguments):
    """Yield each field's name or path that a call's arguments use."""
    for value in (arguments[name] for name in NAMING if name in arguments):
        yield from names_in(value)
    for total in arguments.get("totals", {}).values():
        yield from total.values() if isinstance(total, dict) else ()


def names_in(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from names_in(item)
    else:
        for name, item in value.items():
            yield from names_in(item) if name in ("and", "or", "not") else [name]
            if isinstance(item, dict) and "field" in item:
                yield item["field"]


def same(found, expected):
    """Fail unless a result is the expected one, which must not be empty."""
    if found != expected or not expected:
        raise Failed(f"Expected {expected!r:.600}\nbut found {found!r:.600}")


def pk(reference):
    return int(reference.partition(":")[2])
