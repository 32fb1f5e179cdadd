"""Drives the console in Chromium, as a user does."""

import copy
import json
import os
import re
import shutil
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import yaml
from harness.weir import TOKEN
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[2]
AXE = ROOT / "console/node_modules/axe-core/axe.min.js"
TIMEOUT_MS = 90_000
FLAGS = ["--disable-gpu", "--disable-quic", "--no-proxy-server"]
REPORT_VIOLATIONS = """addEventListener("securitypolicyviolation",
    (event) => reportError(new Error(`${event.violatedDirective} refused ${event.blockedURI} ${event.sample}`)))"""
DROP_FILE = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    for (const type of ["dragover", "drop"]) {
        document.body.dispatchEvent(new DragEvent(type, {dataTransfer, bubbles: true, cancelable: true}));
    }
}"""
PASTE = """(editor, text) => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", text);
    editor.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true, cancelable: true}));
}"""

expect.set_options(timeout=TIMEOUT_MS)


@contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "put chromium on the PATH"
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=FLAGS) as browser:
        yield browser


def serve(weir, *resources, listen="127.0.0.1:0"):
    """Starts `weir serve` with no manifest, as somebody who works in the console does, and deploys to it."""
    bare = copy.copy(weir)
    bare.argv = lambda *_: weir.argv("serve", "--listen", listen)
    server = bare.serve()
    if resources:
        deploy(server, *resources)
    return server


def deploy(server, *resources):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    request = urllib.request.Request(
        f"{server.url}/api/v1/resources", json.dumps(resources).encode(), headers, method="PUT"
    )
    urllib.request.urlopen(request, timeout=90).close()


def stored(server, name, kind="Pipeline"):
    return next(
        found for found in server.get("/api/v1/resources") if (found["kind"], found["metadata"]["name"]) == (kind, name)
    )


class Console:
    """One person's browser. Leaving the `with` block fails on any script error, or breach of the page's policy."""

    def __init__(self, browser, url, token=None, scheme="light"):
        self.url, self.errors = url, []
        size = {"width": 1440, "height": 900}
        self.context = browser.new_context(viewport=size, color_scheme=scheme, reduced_motion="reduce")
        self.context.set_default_timeout(TIMEOUT_MS)
        self.context.add_init_script(REPORT_VIOLATIONS)
        self.page = self.context.new_page()
        self.page.on("pageerror", lambda error: self.errors.append(error.stack or error.message))
        self.page.goto(f"{url}/#token={token}" if token else url)
        expect(self.button("Sign out" if token else "Sign in")).to_be_visible()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.context.close()
        assert not self.errors

    def go(self, path):
        self.page.goto(f"{self.url}/#{path}")

    def role(self, role, name=None):
        return self.page.get_by_role(role, name=name, exact=True)

    def button(self, name):
        return self.role("button", name)

    def click(self, *names):
        """Buttons, links, tabs, options and menu items, one after another."""
        for name in names:
            found = self.button(name)
            for role in ("link", "tab", "menuitem", "option"):
                found = found.or_(self.role(role, name))
            found.last.click()

    def field(self, label):
        controls = self.page.locator("input:not([type=radio]), textarea, select, [contenteditable]")
        return self.page.get_by_label(re.compile(rf"^{re.escape(label)}( \*)?$")).and_(controls)

    def fill(self, values):
        for label, value in values.items():
            field = self.field(label)
            if field.get_attribute("contenteditable"):
                field.press("Control+a")
                field.evaluate(PASTE, value)
            else:
                field.fill(str(value))
            field.blur()

    def sees(self, *texts):
        for text in texts:
            expect(self.page.get_by_text(text).first).to_be_visible()

    def node(self, name):
        return self.page.locator(f".react-flow__node[data-id='{name}']")

    def link(self, source, target):
        return self.page.locator(f".react-flow__edge[data-id='{source} to {target}']")

    def drag_in(self, title, x, y):
        item = self.role("region", "Palette").get_by_role("button", name=title, exact=True)
        item.drag_to(self.role("region", "Graph"), target_position={"x": x, "y": y})

    def drag(self, start, end):
        start.hover()
        self.page.mouse.down()
        box = end.bounding_box()
        self.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=4)
        self.page.mouse.up()

    def connect(self, source, target):
        self.drag(self.node(source).locator(".source"), self.node(target).locator(".target"))
        expect(self.link(source, target)).to_be_attached()

    def drop_file(self, name, text):
        self.page.evaluate(DROP_FILE, [name, text])

    def download(self, *clicks):
        with self.page.expect_download() as started:
            self.click(*clicks)
        return started.value.path().read_text()

    def exported(self):
        return yaml.safe_load(self.download("More actions", "Export YAML"))

    def row(self, table, number):
        """The cells of a grid's row, from 1."""
        return self.role("table", table).locator(f"[aria-rowindex='{number + 1}']").get_by_role("cell")

    def term(self, number):
        return self.role("table", "Terms").get_by_role("row").filter(has=self.button(f"Term {number}"))

    def query(self, sql):
        self.go("/query")
        self.fill({"SQL": sql})
        self.click("Run")
        return self.row("Results", 1)

    def inspect(self, name):
        """Has axe look at the screen. WEIR_SCREENSHOTS names a folder in which to keep a picture of it."""
        if folder := os.environ.get("WEIR_SCREENSHOTS"):
            self.page.screenshot(path=Path(folder) / f"{name}.png", animations="disabled")
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(AXE.read_text())
        # A page that changes while axe reads it can seem to have a fault, but not twice.
        self.errors += [(name, *fault) for fault in self.serious_faults() and self.serious_faults()]

    def serious_faults(self):
        found = self.page.evaluate("axe.run({resultTypes: ['violations'], preload: false}).then((r) => r.violations)")
        serious = [rule for rule in found if rule["impact"] in ("serious", "critical")]
        return [(rule["id"], node["html"], node["failureSummary"]) for rule in serious for node in rule["nodes"]]
