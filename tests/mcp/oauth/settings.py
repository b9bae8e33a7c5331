"""For a server that reads client documents from a test's own publisher, and from nowhere else."""

from tests.settings import *  # noqa: F403
from tests.settings import INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "tests.mcp.oauth.publisher.LoopbackOnly"]
ROOT_URLCONF = "tests.mcp.oauth.urls"
