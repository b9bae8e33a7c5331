"""Does 25 jobs of shop and support staff, checks each, and prints Markdown. It can also serve their site."""

import argparse
import json
import mimetypes
import signal
import sys
from base64 import b64decode
from importlib import import_module
from pathlib import Path

from benchmarks.jobs.connection import Connection

FOLDER = Path(__file__).resolve().parents[2] / "build" / "jobs"
ADDRESS = FOLDER / "site.json"


def run(options):
    with import_module("benchmarks.jobs.site").running() as address:
        import_module("benchmarks.jobs.report").report(Connection(*address), verbose=options.verbose)


def serve(options):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with import_module("benchmarks.jobs.site").running() as (url, token):
        FOLDER.mkdir(parents=True, exist_ok=True)
        ADDRESS.write_text(json.dumps([url, token]))
        print(f"Serving {url} with the header\nAuthorization: Bearer {token}", flush=True)
        try:
            signal.pause()
        finally:
            ADDRESS.unlink(missing_ok=True)


def connect():
    if not ADDRESS.exists():
        sys.exit("No site is running. Start one with: make jobs ARGS=serve")
    return Connection(*json.loads(ADDRESS.read_text()))


def tools(options):
    for tool in connect().send("tools/list")[0]["tools"]:
        print(json.dumps(tool, ensure_ascii=False, separators=(",", ":")))


def call(options):
    result, _ = connect().send("tools/call", name=options.tool, arguments=options.arguments)
    for block in result["content"]:
        if block["type"] == "image":
            file = FOLDER / f"image{mimetypes.guess_extension(block['mimeType']) or '.webp'}"
            file.write_bytes(b64decode(block["data"]))
            print(f"[An image, saved as {file}]")
        else:
            print(block.get("text") or json.dumps(block))
    sys.exit(result["isError"])


def download(options):
    sys.stdout.buffer.write(connect().download(options.url))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.jobs", description=__doc__)
    parser.add_argument("--verbose", action="store_true", help="print each call and its reply to standard error")
    parser.set_defaults(command=run)
    commands = parser.add_subparsers()

    def add(command, summary):
        added = commands.add_parser(command.__name__, help=summary)
        added.set_defaults(command=command)
        return added

    add(serve, "seed the site, and serve it until it is stopped")
    add(tools, "print the served site's tools/list, a tool on each line")
    calling = add(call, "call a tool of the served site; the status is 1 if the call fails")
    calling.add_argument("tool")
    calling.add_argument("arguments", nargs="?", default={}, type=json.loads, help="a JSON object")
    add(download, "print the file behind a link that a tool gave").add_argument("url")
    options = parser.parse_args()
    options.command(options)


if __name__ == "__main__":
    main()
