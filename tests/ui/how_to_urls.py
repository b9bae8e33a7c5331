"""For a server process: the site that the how-to page builds."""

from tests import docs

urlpatterns = docs.run("docs/how-to/build-an-app.md").urlpatterns
