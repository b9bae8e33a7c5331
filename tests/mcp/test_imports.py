import subprocess
import sys

from tests.servers import environment


def test_the_import_that_the_deployment_guide_shows_loads_the_sdk():
    code = "import django, sys; django.setup(); import handrail.mcp.http; print('mcp_types' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], env=environment(), text=True) == "True\n"
