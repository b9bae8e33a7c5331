from django.apps import AppConfig


class ApiFields(AppConfig):
    """wagtail-mcp reads and writes only the fields that a model lists for Wagtail's API."""

    name = "benchmarks.wagtail"
    label = "api_fields"

    def ready(self):
        from wagtail.api import APIField

        from tests.wagtail.cms.models import ArticlePage

        ArticlePage.api_fields = [APIField(name, writable=True) for name in ("intro", "teaser", "body", "cover")]
