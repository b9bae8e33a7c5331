"""A change with only its values is stored the short way, and reads as any other does."""

from hypothesis import given
from hypothesis import strategies as st

from handrail.entities.drafts.changes import ValueChange
from handrail.entities.drafts.formats import as_json

VALUES = st.none() | st.integers() | st.text(max_size=3) | st.lists(st.booleans(), max_size=2)
OPTIONS = {"old": VALUES, "seen": VALUES, "derived": st.booleans(), "exact": st.just(True), "upload": st.just("h")}


@given(st.fixed_dictionaries({"new": VALUES}, optional=OPTIONS))
def test_a_change_is_stored_as_the_attributes_that_it_was_given(attributes):
    assert as_json(ValueChange(**attributes)) == attributes
