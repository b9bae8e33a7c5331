from handrail.contrib import wagtail
from tests.wagtail.cms import footers  # noqa: F401 - registers a snippet

wagtail.expose_all(write=True, delete=True)
