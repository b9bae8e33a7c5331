"""A file reaches an import from an upload link or from the command line."""

import json

from blog.models import Tag
from tests.entities.imports.files import counts, workbook
from tests.management.test_commands import handrail
from tests.wire import exposed, ok, refused

TAGS = workbook(["Name"], ["ferries"], ["buses"])
ARGUMENTS = {"type": "blog.tag", "create": True}


def test_a_workbook_comes_through_an_upload_link(editor, contributor, client, settings):
    settings.HANDRAIL = {"SITE_URL": "http://testserver"}
    link = ok(editor, "file_upload_link")
    with exposed(Tag, write=True):
        assert "No file has come" in refused("input", editor, "entity_import", file=link["handle"], **ARGUMENTS).message
        assert client.put(link["url"], TAGS).status_code == 201
        others = refused("input", contributor, "entity_import", type="blog.article", file=link["handle"])
        assert "does not exist" in others.message
        assert counts(ok(editor, "entity_import", file=link["handle"], **ARGUMENTS)) == (2, 0, 0)
    assert [tag.name for tag in Tag.objects.all()] == ["buses", "ferries"]


def test_the_command_line_passes_a_file(editor, tmp_path):
    (tmp_path / "tags.xlsx").write_bytes(TAGS)
    handle = handrail("upload", tmp_path / "tags.xlsx", "--user", editor).out.strip()
    with exposed(Tag, write=True):
        done = handrail("call", "entity_import", "--user", editor, "--json", json.dumps({"file": handle, **ARGUMENTS}))
    assert counts(json.loads(done.out)) == (2, 0, 0)


def test_the_command_line_refuses_a_missing_or_too_large_file(editor, tmp_path, settings):
    settings.HANDRAIL = {"MAX_UPLOAD_BYTES": 10}
    assert "Cannot read" in handrail("upload", tmp_path / "tags.xlsx", "--user", editor).err
    (tmp_path / "tags.xlsx").write_bytes(TAGS)
    done = handrail("upload", tmp_path / "tags.xlsx", "--user", editor)
    assert (done.status, done.out, "too large" in done.err) == (3, "", True)
