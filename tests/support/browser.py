"""Reads a dashboard in Chromium, as a person does, and notes whatever goes wrong."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.support.needs import program

PATIENCE_MS = 120_000


@contextmanager
def chromium():
    path = program("chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


class Reader:
    """Closing it asserts that no page logged an error or asked for anything outside the site."""

    def __init__(self, browser, entry, **options):
        self.entry = entry if str(entry).startswith("http") else Path(entry).as_uri()
        self.page = browser.new_context(**options).new_page()
        self.page.set_default_timeout(PATIENCE_MS)
        self.main = self.page.locator("main")
        self.faults, self.requests = [], []
        self.page.on("console", lambda m: m.type in ("error", "warning") and self._fault(m.text))
        self.page.on("pageerror", self._fault)
        self.page.on("request", lambda request: self.requests.append(request.url))

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        self.page.context.close()
        site = self.entry.removesuffix("index.html")
        assert self.faults == []
        assert [url for url in self.requests if not url.startswith((site, "data:"))] == []

    def _fault(self, fault):
        self.faults.append(str(fault))

    def open(self, address=""):
        self.page.goto(f"{self.entry}#/{address}")
        return self.arrive(address.partition("?")[0])

    def arrive(self, start):
        """Wait for the page whose address starts so, and for its charts. Returns its text."""
        self.page.wait_for_function(
            """start => location.hash.startsWith(`#/${start}`)
                && document.querySelector("main").dataset.shown === location.hash
                && !document.querySelector("main [aria-busy]")""",
            arg=start,
        )
        return self.text()

    def text(self, selector="main"):
        return " ".join(self.page.locator(selector).first.inner_text().split())

    def section(self, title):
        heading = self.page.get_by_role("heading", name=title, exact=True)
        return self.main.locator("section").filter(has=heading)

    def rows(self, title):
        """The cells of a section's table."""
        rows = self.section(title).locator("tbody tr").all_inner_texts()
        return [[" ".join(cell.split()) for cell in row.split("\t")] for row in rows]

    def links(self):
        return self.main.locator("a").evaluate_all("all => all.map((a) => a.hash.slice(2))")

    def crawl(self, most_of_a_kind):
        """Follow links from the main pages, yielding each address and its text."""
        queue = ["", "regressions", "opportunities", "workloads", "hosts", "ingestion"]
        for address in queue:
            yield address, self.open(address)
            for link in self.links():
                kind = link.partition("/")[0]
                seen = sum(known.partition("/")[0] == kind for known in queue)
                if link not in queue and seen < most_of_a_kind:
                    queue.append(link)

    def figures(self):
        """The headline figures, as their value and remark by label."""
        found = self.main.locator(".figures > div").evaluate_all(
            "all => all.map((figure) => [...figure.children].map((part) => part.innerText))"
        )
        return {label: [" ".join(part.split()) for part in parts] for label, *parts in found}

    def chart_marks(self):
        """The caption of each marked change, and whether it is red."""
        return self.page.evaluate("""() => {
            const red = getComputedStyle(document.body).getPropertyValue("--bad").trim();
            const { center } = Bokeh.index.roots.find((view) => view.model.center).model;
            return center.filter((mark) => mark.text)
                .map((mark) => [mark.text.split(": ")[1], mark.text_color === red]);
        }""")

    def commands(self):
        """The text of every copy button that offers a roclake command."""
        texts = self.main.locator(".copyable pre").all_text_contents()
        return [text for text in texts if text.startswith("roclake ")]

    def search(self, typed):
        """The lines of the results."""
        self.page.keyboard.press("/")
        self.page.locator("#search-input").fill(typed)
        results = self.page.locator("#search-results")
        expect(results).to_have_attribute("data-shown", typed)
        lines = results.locator(":scope > *").all_inner_texts()
        self.page.keyboard.press("Escape")
        return [" ".join(line.split()) for line in lines]


def words_in_shell(command):
    """The arguments that a shell gives to roclake for one copied command."""
    script = f"""roclake() {{ printf '%s\\0' "$@"; }}\n{command}"""
    printed = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True)
    return printed.stdout.split("\0")[:-1]
