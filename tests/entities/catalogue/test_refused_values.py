"""A refusal to draft one field starts with the argument at fault, and names the field once."""

import pytest

from blog.models import Article
from tests.wire import ref, refused


@pytest.fixture
def refusal(administer, admin_user, article):
    administer(
        Article,
        fields=["title", "slug", "price", "length"],
        readonly_fields=["slug", "length"],
        length=lambda self, row: len(row.title),
    )

    def refusal(tool, **arguments):
        return refused("input", admin_user, tool, entity=ref(article), **arguments).message

    return refusal


@pytest.mark.parametrize("field", ["slug", "length"])
@pytest.mark.parametrize("path", ["", "part"])
def test_a_read_only_field_is_the_fault_of_the_argument_field(refusal, field, path):
    message = refusal("field_set_value", field=field, value="new", path=path)
    assert message.startswith(f"field: You may not change {field}.")


def test_editing_a_read_only_text_is_refused_in_the_same_words(refusal):
    message = refusal("field_edit_text", field="slug", find="a", replace="b")
    assert message == refusal("field_set_value", field="slug", value="b")


def test_a_wrong_value_is_the_fault_of_the_argument_value(refusal):
    in_a_save = refusal("entity_save", values={"price": "much"})
    assert refusal("field_set_value", field="price", value="much") == in_a_save.replace("values.", "value: ")
