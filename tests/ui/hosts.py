"""Opens a tool's App as a chat client does: the official AppBridge, and a sandboxed frame with no network."""

import shutil
import subprocess
from pathlib import Path

from playwright.sync_api import expect

from handrail import tokens
from tests.browsers import screenshot

PAGE = """<!doctype html><body style="margin: 0">
<iframe sandbox="allow-scripts" style="display: block; width: 100%; border: 0"></iframe>"""


def bundle(folder):
    """Install the host's packages in ``folder``, and return the host as one script."""
    shutil.copytree(Path(__file__).parent / "host", folder, dirs_exist_ok=True)
    install = ["npm", "install", "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts", "--prefer-offline"]
    subprocess.run(install, cwd=folder, check=True, timeout=600)
    build = [folder / "node_modules/.bin/esbuild", "host.js", "--bundle", "--minify", "--outfile=bundle.js"]
    subprocess.run(build, cwd=folder, check=True, timeout=120)
    return folder / "bundle.js"


class Host:
    def __init__(self, page, script):
        self.page, self.script = page, script
        self.app = page.frame_locator("iframe")
        self.refusals = []
        page.on("console", lambda line: "Content Security Policy" in line.text and self.refusals.append(line.text))

    def open(self, site, user, tool, args=None, *, width=800, theme="light", drops=None, lacks=(), withhold=False):
        """Call the tool as the model would, show its App, and return its result.

        ``drops`` is "first" or "always", for a host that loses ``_meta``. ``lacks`` names host capabilities. With
        ``withhold``, the page waits for ``host.deliver()``.
        """
        page = self.page
        page.set_viewport_size({"width": width, "height": 1100})
        page.route(f"{site.url}/chat", lambda route: route.fulfill(content_type="text/html", body=PAGE))
        page.goto(f"{site.url}/chat")
        page.add_script_tag(path=self.script)
        options = {"theme": theme, "drops": drops, "lacks": list(lacks), "withhold": withhold}
        call = {"token": tokens.issue(user)[1], "tool": tool, "args": args or {}}
        return page.evaluate("options => host.open(options)", call | options)

    def last(self, kind, containing=""):
        """Wait until the newest of the page's ``contexts``, ``messages``, ``links`` or ``calls`` has this text."""
        newest = "([kind, text]) => JSON.stringify(host[kind].at(-1))?.includes(text) && host[kind].at(-1)"
        return self.page.wait_for_function(newest, arg=[kind, containing]).json_value()

    def all(self, kind):
        return self.page.evaluate("kind => host[kind]", kind)

    def inside(self, script):
        return self.page.frames[1].evaluate(script)

    def press(self, name):
        """Click a button once the frame fits. What enables it may also move it, and a click would then miss."""
        button = self.app.get_by_role("button", name=name, exact=True)
        expect(button).to_be_enabled()
        self._wait_until_it_fits()
        self.page.evaluate("new Promise(drawn => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
        button.click()

    def _wait_until_it_fits(self):
        self.page.frames[1].wait_for_function("() => Math.abs(innerHeight - document.documentElement.offsetHeight) < 2")

    def check_fit(self, name):
        """The frame comes to be as high as its page, and nothing scrolls sideways."""
        self._wait_until_it_fits()
        assert self.inside("document.documentElement.scrollWidth <= innerWidth")
        screenshot(self.page.locator("iframe"), name)
