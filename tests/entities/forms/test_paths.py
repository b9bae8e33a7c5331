"""Reading and setting one part of a JSON value."""

import pytest
from django.db import models
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from handrail import InputError, entities
from handrail.entities.fields.structures import JSONAdapter
from tests.entities.admins import fresh, name_of, new, places, staff, value_of
from tests.wire import ok, ref, refused
from tests.zoo.models import Specimen

VALUE = {"size": {"width": 3, "height": 4}, "tags": ["a", "b"], "v1.2": True, "7": "seven"}
SECRETS = {"host": "a", "api_key": "sesame", "credentials": {"pin": 1}, "hooks": [{"url": "u", "token": "t0ken"}]}


@pytest.fixture
def row(db):
    return Specimen.objects.create(json=VALUE, text="Rain")


def get(user, row, path, **more):
    return ok(user, "field_get_value", entity=name_of(row), field="json", path=path, **more)


def put(user, row, path, value):
    return ok(user, "field_set_value", entity=name_of(row), field="json", path=path, value=value)["entity"]


def not_put(user, row, path, value, field="json"):
    return refused("input", user, "field_set_value", entity=name_of(row), field=field, path=path, value=value)


@pytest.mark.parametrize(
    ("path", "part"), [("size.width", 3), ("tags.1", "b"), ("tags", ["a", "b"]), (r"v1\.2", True), ("7", "seven")]
)
def test_a_path_reads_one_part(root, row, path, part):
    assert get(root, row, path)["value"] == part


@pytest.mark.parametrize(
    ("path", "value", "changed"),
    [
        ("size.width", 5, {"size": {"width": 5, "height": 4}}),
        ("size.depth", None, {"size": {"width": 3, "height": 4, "depth": None}}),
        ("tags.0", "[1]", {"tags": ["[1]", "b"]}),
        ("tags.2", "c", {"tags": ["a", "b", "c"]}),
        ("tags", '["z"]', {"tags": ["z"]}),
        ("tags", {"$overwrite": {"add": 1}}, {"tags": {"add": 1}}),
    ],
)
def test_setting_a_part_keeps_the_rest(root, row, path, value, changed):
    handle = put(root, row, path, value)
    assert fresh(row).json == VALUE
    ok(root, "entity_save", entity=handle)
    assert fresh(row).json == VALUE | changed


def test_parts_add_up_in_a_draft_and_start_an_empty_value(root):
    handle = put(root, put(root, new(root, Specimen), "size", {}), "size.width", 2)
    assert value_of(root, handle, "json") == {"size": {"width": 2}}


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("sise.width", 'Did you mean "size"'),
        ("tags.5", "is a list of 2"),
        ("tags.-1", "is a list of 2"),
        ("tags[0]", "tags.0"),
        ("size..width", "one dot"),
        ("size.width.unit", '"size.width" is one plain value'),
    ],
)
def test_a_wrong_path_is_named_with_what_is_there(root, row, path, advice):
    read = refused("input", root, "field_get_value", entity=ref(row), field="json", path=path)
    for failure in (read, not_put(root, row, path, 1)):
        assert places(failure) == ["path"]
        assert f'"{path}"' in failure.message
        assert advice in failure.message


@pytest.mark.parametrize(("path", "value"), [("size.width", {"add": 1}), ("tags", {"add": ["c"]}), ("7", "\0")])
def test_a_wrong_value_is_named_by_its_path(root, row, path, value):
    failure = not_put(root, row, path, value)
    assert places(failure) == ["value"]
    assert f"json.{path}" in failure.message


@pytest.mark.parametrize("field", ["text", "keeper", "friends", "integer"])
def test_a_field_without_parts_takes_no_path(root, row, field):
    assert places(not_put(root, row, "0", "x", field)) == ["path"]


def test_a_read_only_value_can_be_read_by_path_and_not_set(root, row, administer):
    administer(Specimen, fields=["json", "text"], readonly_fields=["json"])
    assert get(root, row, "size.width")["value"] == 3
    assert places(not_put(root, row, "size.width", 1)) == ["field"]
    refused("access", staff("view_specimen"), "field_set_value", entity=ref(row), field="json", path="7", value=1)


def test_secret_keys_stay_and_are_never_read(root, db):
    row = Specimen.objects.create(json=SECRETS)
    assert get(root, row, "api_key")["value"] == get(root, row, "hooks.0.token")["value"] == "(secret)"
    assert get(root, row, "hooks", find="t0ken")["total"] == 0
    there, absent = (not_put(root, row, f"credentials.{key}", 1).message for key in ("pin", "other"))
    assert there == absent
    assert "is a secret" in there
    handle = put(root, put(root, put(root, row, "api_key", "open"), "host", "b"), "hooks.0.url", "v")
    assert get(root, handle, "api_key")["value"] == "(secret)"
    ok(root, "entity_save", entity=handle)
    assert fresh(row).json == SECRETS | {"host": "b", "api_key": "open", "hooks": [{"url": "v", "token": "t0ken"}]}


def test_a_long_part_comes_in_pages_and_one_page_is_not_taken_for_all_of_it(root, db):
    text = " ".join(f"word{n}" for n in range(2000))
    row = Specimen.objects.create(json={"body": text, "title": "A"})
    page = get(root, row, "body")
    assert page["value"] + get(root, row, "body", offset=page["next_offset"], limit=20_000)["value"] == text
    assert "only a part" in not_put(root, row, "body", page["value"]).message
    ok(root, "entity_save", entity=put(root, row, "body", {"$overwrite": "Short"}))
    assert fresh(row).json == {"body": "Short", "title": "A"}


def test_setting_a_part_again_never_drops_a_colleagues_key(root, row):
    handle = put(root, row, "size.width", 5)
    Specimen.objects.update(json=VALUE | {"theirs": 1})
    refused("input", root, "entity_save", entity=handle)
    refused("input", root, "entity_save", entity=put(root, handle, "size.width", 5))
    ok(root, "entity_discard", entity=handle)
    ok(root, "entity_save", entity=put(root, handle, "size.width", 5))
    assert fresh(row).json == VALUE | {"theirs": 1, "size": {"width": 5, "height": 4}}


class Blocks(JSONAdapter):
    """A list of blocks, in which a path starts with a block's id."""

    def _by_position(self, shown, path):
        if path[0] not in (ids := [block["id"] for block in shown]):
            raise InputError(f"There is no block {path[0]}.")
        return [str(ids.index(path[0])), "value", *path[1:]]

    def part(self, shown, path):
        return super().part(shown, self._by_position(shown, path))

    def with_part(self, shown, path, sent):
        return super().with_part(shown, self._by_position(shown, path), sent)


def test_an_adapter_decides_what_a_path_means(root, db):
    row = Specimen.objects.create(json=[{"id": "a", "value": 1}, {"id": "b", "value": {"text": "x"}}])
    entities.register_field(models.JSONField, Blocks)
    try:
        handle = put(root, row, "b.text", "y")
        assert get(root, handle, "b")["value"] == {"text": "y"}
        assert "no block c" in not_put(root, row, "c", 1).message
    finally:
        entities.register_field(models.JSONField, JSONAdapter)


KEYS = st.text("ab0. ", min_size=1, max_size=3)
LEAVES = st.none() | st.booleans() | st.integers(0, 9) | st.text("xy", max_size=2)
TREES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3))


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(value=st.dictionaries(KEYS, TREES, min_size=1, max_size=3), part=TREES, data=st.data())
def test_a_part_that_is_set_changes_that_place_and_no_other(root, value, part, data):
    row, holder, steps = Specimen.objects.create(json=value), None, []
    expected = inner = fresh(row).json
    while isinstance(inner, dict | list) and inner and (not steps or data.draw(st.booleans())):
        steps.append(data.draw(st.sampled_from(sorted(inner) if isinstance(inner, dict) else range(len(inner)))))
        holder, inner = inner, inner[steps[-1]]
    holder[steps[-1]] = part
    path = ".".join(str(step).replace(".", "\\.") for step in steps)
    assert value_of(root, put(root, row, path, part), "json") == expected
