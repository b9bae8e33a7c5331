"""The app's ``ready()`` registers the adapters of Wagtail's fields, and makes links lead to its admin."""

from importlib import import_module

from django.apps import AppConfig


class WagtailConfig(AppConfig):
    name = "handrail.contrib.wagtail"
    label = "handrail_wagtail"
    verbose_name = "Handrail for Wagtail"

    def ready(self) -> None:
        for module in ("fields", "rich_text", "blocks", "admin_pages"):
            import_module(f"{self.name}.{module}")
