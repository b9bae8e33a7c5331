"""Short forms of the calls that these tests make most."""

from tests.wire import ok, ref, refused


def load(user, row):
    return ok(user, "entity_load", entity=ref(row))["values"]


def save(user, row, **values):
    return ok(user, "entity_save", entity=ref(row), values=values)


def add(user, type, **values):
    return ok(user, "entity_save", entity=ok(user, "entity_new", type=type, values=values)["entity"])


def act(user, row, action, **inputs):
    return ok(user, "entity_action", action=action, entities=[ref(row)], inputs=inputs)


def undo(user, receipt):
    assert receipt["can_undo"], receipt["why_not"]
    return ok(user, "entity_undo", change=receipt["change"])


def refused_save(category, user, row, **values):
    return refused(category, user, "entity_save", entity=ref(row), values=values).message


def refused_action(category, user, row, action, **inputs):
    return refused(category, user, "entity_action", action=action, entities=[ref(row)], inputs=inputs).message
