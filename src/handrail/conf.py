"""The optional ``HANDRAIL`` setting overrides these defaults."""

from functools import cache
from typing import Any

from django.conf import settings
from django.core.signals import setting_changed
from django.dispatch import receiver

DEFAULTS: dict[str, Any] = {
    "ALLOWED_ORIGINS": (),
    "ANSWER_SECONDS": None,
    "CONFIGURATION_SECONDS": 1,
    "HANDLE_DAYS": 7,
    "JOB_QUEUE": "default",
    "JOB_ROWS": 500,
    "JOB_SILENCE_SECONDS": 60,
    "JOB_WAIT_SECONDS": 3600,
    "MAX_BODY_BYTES": 16 * 1024 * 1024,
    "MAX_CALLS_PER_MINUTE": 6000,
    "HISTORY_DAYS": 365,
    "MAX_EXAMINED_ROWS": 20_000,
    "MAX_EXPORT_ROWS": 100_000,
    "MAX_JOB_ROWS": 100_000,
    "MAX_LIST_LENGTH": 10_000,
    "MAX_NESTING": 64,
    "MAX_OPEN_JOBS": 20,
    "MAX_REPLY_CHARS": 24_000,
    "MAX_STEPS": 50,
    "MAX_STORED_BYTES": 256 * 1024 * 1024,
    "MAX_UPLOAD_BYTES": 20 * 1024 * 1024,
    "MAX_VALUES": 500_000,
    "SEPARATE_APPROVER": False,
    "SITE_URL": None,
    "UNDO_DAYS": 30,
    "WATCH_SECONDS": 5,
}


@cache
def setting(name: str) -> Any:
    """Return ``settings.HANDRAIL[name]``, or its default."""
    return getattr(settings, "HANDRAIL", {}).get(name, DEFAULTS[name])


@receiver(setting_changed)
def _forget(**kwargs: Any) -> None:
    setting.cache_clear()
