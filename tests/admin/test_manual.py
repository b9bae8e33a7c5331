import shlex

from django.core.management import call_command

from handrail.models import Token, ToolConfiguration
from tests import docs

PAGE = "docs/how-to/admin.md"


def test_the_examples_run(editor, article, tmp_path, monkeypatch):
    assert docs.run(PAGE, user=editor).desk.is_registered(Token)
    monkeypatch.chdir(tmp_path)
    dump, load = (shlex.split(line)[2:] for line in docs.blocks(PAGE, "sh")[0].code.splitlines())
    call_command(*dump)
    ToolConfiguration.objects.all().delete()
    call_command(*load)
    assert {row.name for row in ToolConfiguration.objects.all()} == {"list_articles", "find_images"}
