"""Measures the console in Chromium, on loopback: `PYTHONPATH=tests python -m console.speed`, with WEIR_BIN set."""

import statistics
import tempfile
from pathlib import Path

from console.driver import Console, chromium, expect, serve
from harness.weir import TOKEN, Weir, database, pipeline, table

STORE = {"name": "store", "writeDatabase": {"database": "db", "table": "numbers"}}
ROWS = """SELECT to_timestamp(1772409600 + value) AS time, value, value * 0.25 AS price,
    concat('S', value % 50) AS sym, value % 2 = 0 AS even FROM range(100000)"""
# When the frame that first shows a running pipeline is drawn, from the start of the navigation.
NOTE_FIRST_PAGE = """window.usable = new Promise((resolve) => new MutationObserver(() => {
    if (document.querySelector("td [aria-label=Running]")) requestAnimationFrame(() => resolve(performance.now()));
}).observe(document, {childList: true, subtree: true}))"""
# Takes a step in each of 300 frames, and gives the times between them.
FRAMES = """async (target) => {
    const gaps = [], frame = () => new Promise(requestAnimationFrame);
    const {x, y} = target.getBoundingClientRect();
    const mouse = (type, step) => target.dispatchEvent(new MouseEvent(type,
        {view: window, bubbles: true, buttons: 1, clientX: x + 5 + step / 2, clientY: y + 5 + step / 3}));
    mouse("mousedown", 0);
    for (let step = 1, last = await frame(); step <= 300; step++) {
        STEP;
        const now = await frame();
        gaps.push(now - last);
        last = now;
    }
    mouse("mouseup", 300);
    return gaps;
}"""


def source(name):
    return {"name": name, "readExpression": {"sql": "SELECT 1 AS n", "trigger": "api"}}


def hundred_nodes():
    """Ten units of ten nodes."""
    units = [
        [
            source(f"r{unit}"),
            *({"name": f"f{unit}-{n}", "filter": {"where": "n > 0"}} for n in range(8)),
            STORE | {"name": f"w{unit}"},
        ]
        for unit in range(10)
    ]
    return pipeline(*units, name="large", suspend=True)


def report_frames(what, target, step):
    gaps = target.evaluate(FRAMES.replace("STEP", step))
    slow = statistics.quantiles(gaps, n=20)[-1]
    print(f"{what}: {1000 / statistics.mean(gaps):.0f} frames/s; 95% within {slow:.1f} ms, longest {max(gaps):.0f} ms")


def first_page(browser, server):
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.add_init_script(NOTE_FIRST_PAGE)
        page = context.new_page()
        # Opening a window keeps the browser busy for a while, which is no part of loading the page.
        page.wait_for_timeout(3000)
        page.goto(f"{server.url}/#token={TOKEN}")
        return page.evaluate("usable")


def main():
    with tempfile.TemporaryDirectory() as folder, Weir(Path(folder)) as weir, chromium() as browser:
        running = [pipeline([source("make"), STORE], name=f"p{number}") for number in range(10)]
        server = serve(weir, database(table("numbers", {"n": "long"})), hundred_nodes(), *running)
        server.unit("make", "p9").until("Running")
        times = [first_page(browser, server) for _ in range(9)]
        print(f"First page, empty cache: median {statistics.median(times):.0f} ms, longest {max(times):.0f} ms")

        with Console(browser, server.url, TOKEN) as ui:
            ui.click("large")
            ui.node("f4-4").click()
            report_frames("Dragging one of 100 nodes", ui.node("f4-4"), 'mouse("mousemove", step)')
            expect(ui.role("status")).to_contain_text("Unsaved")
            expect(ui.query(ROWS)).to_have_count(5)
            for pixels in (100, 8000):
                report_frames(
                    f"Scrolling 100,000 rows by {pixels} px a frame",
                    ui.role("table", "Results"),
                    f"target.scrollTop += {pixels}",
                )


if __name__ == "__main__":
    main()
