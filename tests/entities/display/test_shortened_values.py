"""A value that was read whole may be shortened. One that was read cut does not lose its tail to an edit."""

import pytest

from tests.entities.admins import fresh, save, unsaved
from tests.entities.display.test_cut_values import READS, loaded
from tests.zoo.models import Specimen


def sentences(count):
    """Return sentences of 80 characters each, no two of which are alike."""
    return [f"{n:03} " + " ".join(f"w{n * 37 + k:05}" for k in range(10)) + " ends. " for n in range(count)]


@pytest.mark.parametrize("kept", [slice(0, 10), slice(8, None)], ids=["end", "start"])
def test_a_text_that_was_read_whole_may_be_shortened(root, kept):
    specimen = Specimen.objects.create(text="".join(sentences(18)))
    assert loaded(root, specimen)["text"] == specimen.text
    save(root, specimen, text=(short := "".join(sentences(18)[kept]).strip()))
    assert fresh(specimen).text == short


def test_a_key_may_be_taken_out_of_json_that_was_read_whole(root):
    kept = {"title": "".join(sentences(2))}
    specimen = Specimen.objects.create(json=kept | {"old_description": "".join(sentences(10)[2:])})
    assert loaded(root, specimen)["json"] == specimen.json
    assert save(root, specimen, json=kept)["dropped_keys"] == {"json": ["old_description"]}


@pytest.mark.parametrize(("read", "count"), [("list", 5), ("list", 40), ("load", 25), ("load", 29), ("load", 40)])
@pytest.mark.parametrize("added", ["", "An update follows. " * 45, "An update follows. " * 400], ids=len)
def test_a_cut_text_is_refused_without_its_broken_last_sentence(root, read, count, added):
    specimen = Specimen.objects.create(
        text="A first line that is somewhat short, but not the shortest. " + "".join(sentences(count))
    )
    shown = READS[read](root, specimen)
    assert "[cut:" in shown
    assert "$overwrite" in unsaved(root, specimen, text=shown[: shown.rindex("ends. ") + 6] + added).message
