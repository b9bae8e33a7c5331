"""Django runs every app's ``ready`` again when a site's test overrides INSTALLED_APPS."""

from django.conf import settings
from django.test import override_settings

from handrail import Transform, register_transform, unregister_transform
from tests.wire import ok, ref


def test_tools_work_during_and_after_an_override(editor, article):
    with override_settings(INSTALLED_APPS=[*settings.INSTALLED_APPS, "django.contrib.humanize"]):
        handle = ok(editor, "entity_load", type="blog.article", id=article.pk)["entity"]
    assert ok(editor, "field_get_value", entity=handle, field="title")["value"] == article.title
    assert ok(editor, "entity_load", type="blog.article", id=article.pk)["ref"] == ref(article)


def test_a_transform_that_is_registered_twice_runs_once(editor):
    calls = []

    class Counter(Transform):
        def arguments(self, ctx, arguments):
            calls.append(arguments)
            return arguments

    register_transform(Counter)
    register_transform(Counter)
    try:
        ok(editor, "entity_types")
    finally:
        unregister_transform(Counter)
    assert len(calls) == 1
