"""A site with its own user model and no time zones."""

from tests.settings import *  # noqa: F403
from tests.settings import DATABASES, INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "tests.sites.club"]
if DATABASES["default"]["ENGINE"].endswith("postgresql"):
    INSTALLED_APPS += ["django.contrib.postgres"]
AUTH_USER_MODEL = "club.Member"
USE_TZ = False
LANGUAGE_CODE = "de"
