"""The manual's signatures are the code's, and its page of the API lacks no public name."""

import dataclasses
import inspect
import re
from pkgutil import resolve_name

import pytest

import handrail
import handrail.mcp
from handrail import entities
from tests import docs
from tests.servers import ROOT

PAGE = "docs/reference/api.md"
MODULES = ["", ".admin", ".agents", ".entities", ".entities.policies", ".mcp", ".mcp.oauth", ".testing", ".views"]
ENTRY = re.compile(r"^(handrail[\w.]*)(\(.*?\))?$", re.MULTILINE | re.DOTALL)
ENTRIES = dict(entry for block in docs.blocks(PAGE, "py") for entry in ENTRY.findall(block.code))
TABLES = {"docs/reference/policies.md": entities.Policy, "docs/how-to/field-adapters.md": entities.FieldAdapter}


def shown(parameters):
    """Return the signature that a page writes as "(a, *, b=1)"."""
    names = vars(handrail) | vars(handrail.mcp)
    exec(f"def function{parameters}: ...", names)
    return inspect.signature(names["function"])


def actual(target):
    """Return a callable's signature without annotations, ``self``, or the slot that catches a bare ``@tool``."""
    fields = dataclasses.fields(target) if dataclasses.is_dataclass(target) else ()
    made = {field.name: field.default_factory() for field in fields if callable(field.default_factory)}
    return inspect.Signature(
        [
            parameter.replace(annotation=parameter.empty, default=made.get(name, parameter.default))
            for name, parameter in inspect.signature(target).parameters.items()
            if name != "self" and (name, parameter.kind) != ("function", parameter.POSITIONAL_ONLY)
        ]
    )


@pytest.mark.parametrize("name", ENTRIES)
def test_an_entry_has_the_signature_that_the_code_has(name):
    target = resolve_name(name)
    if ENTRIES[name]:
        assert shown(ENTRIES[name]) == actual(target)
    else:
        assert not inspect.isfunction(target)


@pytest.mark.parametrize("module", [f"handrail{name}" for name in MODULES])
def test_every_public_name_has_an_entry(module):
    listed = {name.removeprefix(f"{module}.").partition(".")[0] for name in ENTRIES if name.startswith(f"{module}.")}
    assert set(resolve_name(module).__all__) - listed == set()


def test_every_section_has_a_signature_and_an_example():
    for section in (ROOT / PAGE).read_text().split("\n### ")[1:]:
        languages = {block["language"] for block in docs.FENCE.finditer(section)}
        assert "py" in languages, section
        assert languages & {"python", "pycon"}, section


@pytest.mark.parametrize(("page", "base"), TABLES.items())
def test_a_table_of_methods_has_every_signature(page, base):
    rows = re.findall(r"^\| `(\w+)(\(.*?\))` \|", (ROOT / page).read_text(), re.MULTILINE)
    methods = {name: method for name, method in inspect.getmembers(base, inspect.isroutine) if name[0] != "_"}
    assert {name: shown(parameters) for name, parameters in rows} == {name: actual(m) for name, m in methods.items()}
