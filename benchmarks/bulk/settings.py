"""The shop, with django-import-export beside Handrail, and with what the admin's own pages need."""

from benchmarks.settings import *  # noqa: F403
from benchmarks.settings import HANDRAIL, INSTALLED_APPS, TEMPLATES

INSTALLED_APPS = [*INSTALLED_APPS, "import_export"]
_PROCESSORS = ["django.template.context_processors.request", "django.contrib.auth.context_processors.auth"]
TEMPLATES = [TEMPLATES[0] | {"OPTIONS": {"context_processors": _PROCESSORS}}]
ALLOWED_HOSTS = ["127.0.0.1", "testserver"]
# The work stays in the request, where it is timed.
HANDRAIL = HANDRAIL | {"JOB_ROWS": 10**9, "SITE_URL": "http://127.0.0.1:8000"}
