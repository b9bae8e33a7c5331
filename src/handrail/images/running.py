"""This module starts the decoder's process."""

import os
import shutil
import subprocess
import sys
import sysconfig

from handrail.images import decoder


class DecodingError(Exception):
    """The image is damaged, or it is past one of the decoder's limits. The message says which."""


def run_decoder(job: str, data: bytes, *arguments: str) -> bytes:
    """Return the output of one of the decoder's jobs. An ``OSError`` means that the process could not start."""
    seconds = decoder.MAX_SECONDS[job]
    try:
        return subprocess.run(  # noqa: S603 - our own program, and the image goes to its stdin
            [_python(), "-S", "-P", decoder.__file__, job, *arguments],
            input=data,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            capture_output=True,
            timeout=seconds,
            check=True,
        ).stdout
    except subprocess.CalledProcessError as error:
        last_line = error.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise DecodingError(last_line or f"The decoder ended with the status {error.returncode}.") from error
    except subprocess.TimeoutExpired as error:
        raise DecodingError(f"It took more than {seconds} seconds.") from error


def _python() -> str:
    """Return the interpreter's path. Under uWSGI or mod_wsgi, ``sys.executable`` may be anything."""
    folders = [f"{sys.exec_prefix}/bin", f"{sys.base_exec_prefix}/bin", sys.base_exec_prefix]
    name = f"python{sysconfig.get_config_var('LDVERSION') or ''}"
    return shutil.which(name, path=os.pathsep.join(folders)) or sys.executable or name
