"""The app's ``ready()`` registers the adapters of Wagtail's fields."""

from importlib import import_module

from django.apps import AppConfig


class WagtailConfig(AppConfig):
    name = "handrail.contrib.wagtail"
    label = "handrail_wagtail"
    verbose_name = "Handrail for Wagtail"

    def ready(self) -> None:
        for module in ("fields", "rich_text", "blocks"):
            import_module(f"{self.name}.{module}")
