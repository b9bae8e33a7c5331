"""Follows a page's steps in a folder of its own, as a new user would."""

import doctest
import os
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

from tests.servers import stop, wait_for

ADDRESS = "127.0.0.1:8000"


class Reader(ExitStack):
    """The one liberty that it takes is to move the development server to a free port. Leaving stops that server."""

    def __init__(self, folder, python):
        super().__init__()
        self.folder = folder
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith(("DJANGO_", "PYTHON"))},
            "PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}",
        }

    def follow(self, block):
        """Add a block to the file that it names, or run its commands and return what each printed."""
        code = block.code.replace(ADDRESS, self.address)
        if block.language == "sh":
            return {line: self.run(line) for line in code.splitlines()}
        if block.language == "console":
            return self.replay(code)
        with (self.folder / block.file).open("a") as file:
            file.write(f"\n{code}")
        return {}

    def run(self, command):
        if command.endswith("manage.py runserver"):
            return self.start(f"{command} {self.address}")
        done = subprocess.run(["bash", "-ec", command], capture_output=True, timeout=600, check=False, **self.place)
        assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    def replay(self, session):
        """Run a session's '$ ' lines in one shell. Its other lines are the output, in which '...' matches anything."""
        lines = session.splitlines(keepends=True)
        commands = "".join(line.removeprefix("$ ") for line in lines if line.startswith("$ "))
        shown = "".join(line for line in lines if not line.startswith("$ "))
        printed = self.run(commands)
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed
        return {commands: printed}

    def start(self, command):
        server = subprocess.Popen(["bash", "-ec", command], start_new_session=True, **self.place)
        self.callback(stop, server)
        wait_for(self.port, server)
        return ""

    @property
    def place(self):
        return {"cwd": self.folder, "env": self.environment, "stdin": subprocess.DEVNULL, "text": True}
