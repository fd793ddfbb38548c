"""Names that look like markup go through a real ingest to pages, metrics, alerts and the report."""

import json
import subprocess
from urllib.parse import quote

import pytest
from markdown_it import MarkdownIt
from prometheus_client.parser import text_string_to_metric_families

from roclake.api.report import notify
from roclake.settings import Settings
from tests.support.browser import Reader
from tests.support.cli import Roclake
from tests.support.fleet import night_of, write_capture
from tests.support.needs import program

KERNEL = "</script><img src=x>"
WORKLOAD = """a/b?#%'"\\ <!channel> $$x$$ `é`"""
HOST = "<img src=h>"


@pytest.fixture(scope="module")
def roclake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    for night in range(11):
        kernels = {KERNEL: (600_000 if night >= 8 else 400_000) + 100 * (night % 3), "norm": 50_000}
        labels = {"workload": json.dumps(WORKLOAD)[1:-1], "host": HOST, "run": f"<i>{night}"}
        write_capture(folder / "in" / str(night), kernels, night, commit=f"<u>{night}", **labels)
    cut = write_capture(folder / "in" / "<img src=q>", ["gemm"] * 3).path("kernel_trace.csv")
    cut.write_bytes(cut.read_bytes()[:-30])
    roclake = Roclake(folder / "lake")
    assert roclake.ingest(folder / "in")["quarantined"] == 1
    assert roclake("dashboard").exit_code == 0
    return roclake


def test_they_stay_text_on_every_page(browser, roclake):
    with Reader(browser, roclake.lake / "dashboard" / "index.html") as reader:
        texts = {}
        for address, text in reader.crawl(most_of_a_kind=1):
            texts[address.partition("/")[0]] = text
            assert reader.page.locator("img, u").count() == 0
        assert WORKLOAD in reader.open(f"workload/{quote(WORKLOAD, safe='')}")
        reader.page.keyboard.press("/")
        reader.page.keyboard.type("<img")
        reader.page.get_by_role("option", name=KERNEL).first.wait_for()

    assert [kind for kind, text in texts.items() if KERNEL not in text] == [
        *("opportunities", "workloads", "hosts", "ingestion", "host")
    ]
    assert (HOST in texts["host"], "<img src=q>" in texts["ingestion"]) == (True, True)


def test_they_stay_label_values_in_the_metrics(roclake):
    text = (roclake.lake / "dashboard" / "metrics.prom").read_text()
    families = {family.name: family for family in text_string_to_metric_families(text)}
    [sample] = families["roclake_regression_ratio"].samples
    assert (sample.labels["name"], sample.labels["workload"]) == (KERNEL, WORKLOAD)
    subprocess.run([program("promtool"), "check", "metrics"], input=text, text=True, check=True)


def test_they_neither_link_nor_mention_in_the_webhook(roclake, chat):
    settings = Settings(lake=str(roclake.lake), report={"webhook_url": chat.url()})
    assert [notify(settings, now=night_of(10, 4)) for _ in range(2)] == [1, 0]
    [message] = chat.take()
    assert "`&lt;/script&gt;&lt;img src=x&gt;` is 50.0% slower" in message
    assert "*Refused*" in message
    assert "&lt;img src=q&gt;" in message
    assert not {"<", ">"} & set(message)
    assert all(line.count("`") % 2 == 0 for line in message.splitlines())


def test_they_stay_text_in_the_report(roclake):
    markdown = roclake("report", "--since", "2025-03-01").stdout
    page = MarkdownIt("js-default", {"html": True}).render(markdown)
    assert "<td>&lt;/script&gt;&lt;img src=x&gt;</td>" in page
    assert "<img" not in page
