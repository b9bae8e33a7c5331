"""The least that django-stubs needs to read Handrail's models."""

INSTALLED_APPS = ["django.contrib.admin", "django.contrib.auth", "django.contrib.contenttypes", "handrail"]
