"""Follows a dashboard's links, and checks that each page is about the thing that was clicked."""

import re
from collections import Counter
from urllib.parse import unquote

MAIN_PAGES = ("", "regressions", "opportunities", "workloads", "hosts", "ingestion")
BROKEN = re.compile(r"Not found|could not be shown|NaN|undefined|\[object")

# A link's place is its section, column and style. Its workload is the one named in its row or card,
# or else that of the page.
_LINKS = """() => {
    const workloadIn = (node) => node?.querySelector("a[href^='#/workload/']")?.textContent;
    const heading = document.querySelector("main .heading");
    const own = location.hash.startsWith("#/workload/")
        ? heading.querySelector("h1").textContent : workloadIn(heading.querySelector(".trail"));
    return [...document.querySelectorAll("main a[href^='#/']")].map((a) => ({
        address: a.hash.slice(2), text: a.textContent, code: a.querySelector("code")?.textContent,
        fullName: a.parentNode.querySelector(":scope > .full-name")?.textContent,
        isCard: !!a.querySelector("h3"),
        workload: a.querySelector(".what > p > b")?.textContent
            ?? workloadIn(a.closest("tr, .notice, .note")) ?? own,
        place: [a.closest("section")?.querySelector("h2").textContent.replace(/.* against /, ""),
            a.matches(".cell") ? null : a.closest("td")?.cellIndex, a.classList[0]].join("/"),
    }));
}"""
_SUBJECT = """() => {
    const text = (selector) => document.querySelector(`main ${selector}`)?.textContent;
    return {
        heading: text(".heading"), title: text("h1"), fullName: text(".heading pre"),
        workload: text(".trail a[href^='#/workload/']")
            ?? text("tr.current a[href^='#/workload/']")
            ?? (text("select[name=series] :checked") ?? text("section > .filters > .muted"))
                ?.split(" · ")[0],
    };
}"""


def page_of(address):
    return re.split(r"[/?]", address)[0]


def follow_links(reader, starts, most_of_a_kind):
    """Yields each address while it is shown. A kind is a place on a page, and a target page."""
    queue, followed, seen = [(start, None) for start in starts], Counter(), set()
    for address, link in queue:
        assert not BROKEN.search(reader.open(address)), address
        if link:
            _check(link, reader.page.evaluate(_SUBJECT))
        yield address
        for found in reader.page.evaluate(_LINKS):
            kind = page_of(address), found["place"], page_of(found["address"])
            if followed[kind] < most_of_a_kind and (kind, found["address"]) not in seen:
                followed[kind] += 1
                seen.add((kind, found["address"]))
                queue.append((found["address"], found))


def _check(link, reached):
    page, _, name = link["address"].partition("?")[0].partition("/")
    if page in ("workload", "host"):
        assert reached["title"] == unquote(name), link
    elif link["workload"] and name:
        assert reached["workload"] == link["workload"], (link, reached)

    if link["isCard"] or not name:
        return
    if page == "kernel" and link["code"]:
        assert reached["fullName"] == (link["fullName"] or link["code"]), (link, reached)
    elif link["code"]:
        assert link["code"].partition(" [")[0] in reached["heading"], (link, reached)
    elif page == "host" or (page == "capture" and re.fullmatch(r"[a-z][\w@.-]+", link["text"])):
        assert link["text"] in reached["heading"], (link, reached)
