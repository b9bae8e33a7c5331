"""A site with many admin packages, each set up as its own documentation says.

It runs on SQLite, where a rollback also takes back the ids that were used, so two attempts number their rows alike.
"""

from handrail.mcp.oauth import provider_settings
from newsroom.settings import *  # noqa: F403
from newsroom.settings import INSTALLED_APPS, MIDDLEWARE

DEBUG = False
del TASKS  # noqa: F821 - no worker runs here, so long work stays in its request
HANDRAIL: dict[str, object] = {}
ALLOWED_HOSTS = ["testserver", "localhost"]
OAUTH2_PROVIDER = provider_settings()
ROOT_URLCONF = "tests.packages.urls"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

INSTALLED_APPS = [
    # These come before the admin.
    "admin_confirm",
    "dal",
    "dal_select2",
    "modeltranslation",
    *INSTALLED_APPS,
    "adminsortable2",
    "auditlog",
    "concurrency",
    "django_celery_beat",
    "django_countries",
    "django_fsm",
    "django_jsonform",
    "django_object_actions",
    "django_otp",
    "django_otp.plugins.otp_totp",
    "djangoql",
    "djmoney",
    "guardian",
    "import_export",
    "mptt",
    "nested_admin",
    "oauth2_provider",
    "ordered_model",
    "parler",
    "polymorphic",
    "rangefilter",
    "reversion",
    "rules",
    "safedelete",
    "simple_history",
    "solo",
    "taggit",
    "treebeard",
    # Unfold would replace every admin's site and templates. Here it has its own site, and its case puts them first.
    "unfold.apps.BasicAppConfig",
    "tests.packages.demo",
]

MIDDLEWARE = [
    *MIDDLEWARE,
    "django_otp.middleware.OTPMiddleware",
    "simple_history.middleware.HistoryRequestMiddleware",
    "auditlog.middleware.AuditlogMiddleware",
]

AUTHENTICATION_BACKENDS = [
    "rules.permissions.ObjectPermissionBackend",
    "django.contrib.auth.backends.ModelBackend",
    "guardian.backends.ObjectPermissionBackend",
]

LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("de", "German"), ("fr", "French")]
PARLER_LANGUAGES = {None: [{"code": code} for code, _ in LANGUAGES], "default": {"fallbacks": ["en"]}}
MODELTRANSLATION_LANGUAGES = ["en", "de"]
CURRENCIES = ["EUR", "USD"]
DJANGO_OBJECT_ACTIONS_DEFAULT_HTTP_METHOD = "POST"
SALT_KEY = "0123456789abcdefghijklmnopqrstuvwxyz"


class NoMigrations(dict):
    """Every table is made straight from its model, which is much quicker."""

    def __contains__(self, app_label):
        return True

    def __missing__(self, app_label):
        return None


MIGRATION_MODULES = NoMigrations()
