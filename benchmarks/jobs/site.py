"""Seeds the site in a temporary folder, and serves it on loopback."""

import os
import tempfile
from contextlib import contextmanager
from importlib import import_module
from threading import Thread

from django.core.management import call_command
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from django.core.wsgi import get_wsgi_application


@contextmanager
def running():
    """Yield the MCP endpoint's address and a token. Meanwhile this process can use the site's models."""
    with tempfile.TemporaryDirectory(prefix="shop-") as folder:
        os.environ |= {"DJANGO_SETTINGS_MODULE": "benchmarks.jobs.settings", "JOBS_DATA": folder}
        application = get_wsgi_application()
        call_command("migrate", run_syncdb=True, verbosity=0)
        _, token = import_module("handrail.tokens").issue(import_module("benchmarks.jobs.seed").seed())
        with ThreadedWSGIServer(("127.0.0.1", 0), WSGIRequestHandler) as server:
            server.set_app(application)
            Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}/mcp", token
            finally:
                server.shutdown()
