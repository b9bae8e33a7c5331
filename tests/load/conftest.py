import pytest

from handrail import tokens


@pytest.fixture
def token(editor):
    return tokens.issue(editor, name="load")[1]
