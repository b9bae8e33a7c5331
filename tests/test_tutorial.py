import sqlite3
import sys
from contextlib import closing

import pytest

from tests import docs
from tests.reader import Reader


@pytest.mark.project
def test_the_tutorial_works_from_an_empty_folder(tmp_path):
    with Reader(tmp_path, sys.executable) as reader:
        for block in docs.blocks("docs/tutorial.md", "sh", "python", "console"):
            reader.follow(block)

    with closing(sqlite3.connect(tmp_path / "db.sqlite3")) as database:
        assert database.execute("SELECT title, copies FROM library_book").fetchall() == [("Moby-Dick", 3)]
        assert database.execute("SELECT object_repr FROM django_admin_log").fetchall() == [("Moby-Dick",)]
