"""Runs tools as a caller across a wire does, and holds every success to its published schema."""

import json
from contextlib import contextmanager

import jsonschema

from handrail import ENTITIES_AS_HANDLES, Invoker, entities
from handrail.entities.policies.exposures import exposure_of, exposures
from handrail.tools import registry

WIRE = Invoker("agent", {ENTITIES_AS_HANDLES})


def run(user, tool, /, **arguments):
    """Return the outcome of a tool, given as itself or by name."""
    tool = registry[tool] if isinstance(tool, str) else tool
    outcome = tool.run(user, arguments, invoker=WIRE)
    json.dumps(outcome.outputs if outcome.ok else outcome.details(), allow_nan=False)
    if outcome.ok:
        jsonschema.Draft202012Validator(tool.definition(WIRE).output_schema).validate(outcome.outputs)
    return outcome


def ok(user, tool, /, **arguments):
    """Return the outputs of a call that must succeed."""
    outcome = run(user, tool, **arguments)
    assert outcome.ok, outcome.message
    return outcome.outputs


def refused(category, user, tool, /, **arguments):
    """Return the failure of a call that must fail in this category."""
    outcome = run(user, tool, **arguments)
    assert not outcome.ok, outcome.outputs
    assert outcome.category == category, outcome.message
    return outcome


def ref(row):
    return f"{row._meta.label_lower}:{row.pk}"


@contextmanager
def exposed(model, **options):
    """Expose a model in this way for a while, whatever the site says."""
    before = exposure_of(model)
    entities.unexpose(model)
    entities.expose(model, **options)
    try:
        yield
    finally:
        entities.unexpose(model)
        if before:
            exposures[model._meta.label_lower] = before
