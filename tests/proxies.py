"""nginx on a loopback port, ending the TLS in front of a test's server. Mark its tests ``install``."""

import socket
import subprocess
import time
from contextlib import contextmanager, suppress

from tests import docs
from tests.servers import ROOT, stop

CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log access.log;
    {folders}
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate {certificate};
        ssl_certificate_key {certificate};
        {location}
    }}
}}
"""


@contextmanager
def behind_https(site, certificate, folder):
    """Put the manual's nginx configuration in front of ``site``, and give the proxy's origin."""
    nginx = subprocess.check_output([ROOT / ".ci/nginx"], text=True).strip()
    location = docs.blocks("docs/how-to/deploy.md", "nginx")[0].code.replace("http://127.0.0.1:8000", site.url)
    folders = " ".join(f"{name}_temp_path {name};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    configuration = folder / "nginx.conf"
    configuration.write_text(
        CONFIGURATION.format(port=port, certificate=certificate, location=location, folders=folders)
    )
    process = subprocess.Popen([nginx, "-p", folder, "-c", configuration, "-e", "stderr"], start_new_session=True)
    try:
        _wait_for(folder / "nginx.pid", process)
        yield f"https://127.0.0.1:{port}"
    finally:
        stop(process)


def _wait_for(pid_file, process):
    """nginx writes this file once it has its port."""
    deadline = time.monotonic() + 60
    while not pid_file.exists():
        assert process.poll() is None, "nginx did not start: see its output."
        assert time.monotonic() < deadline
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.05)
