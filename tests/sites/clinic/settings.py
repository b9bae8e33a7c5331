"""A site with secrets and with the encrypted fields of two packages."""

from tests.settings import *  # noqa: F403
from tests.settings import INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "tests.sites.clinic"]
SALT_KEY = "0123456789abcdefghijklmnopqrstuvwxyz"
FIELD_ENCRYPTION_KEY = "MDEyMzQ1Njc4OWFiY2RlZmdoaWprbG1ub3BxcnN0dXY="
