"""The Opportunities page, the overview's best three, and the overview of the first days."""

import re
import shlex

import pytest
from playwright.sync_api import expect

from tests.support.browser import Reader
from tests.support.cli import Roclake
from tests.support.figures import number, shown
from tests.support.queued_jobs import Job, save

MARKUP = "<img src=x>"


def slow_gemm(length):
    """Each length has its own shape, or the gain would be that of the fastest of them."""
    job = Job()
    for _ in job.steps():
        job.mm(length, size=8192 - length // 100)
        job.operator(MARKUP, [[4, 4]], MARKUP, 50)
    return job


def rank(number):
    job = Job(number, 2, origin=10**13 + number)
    for _ in job.steps():
        job.mm(1700 + 600 * number)
        job.all_reduce(1000 - 600 * number)
    return job


def waiting():
    job = Job()
    for _ in job.steps():
        job.mm(1700)
        job.block()
        job.now += 900
    return job


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    top = tmp_path_factory.mktemp("gains")
    save(top / "in", "big", slow_gemm(4000), owner="training", gpu_hours=9000)
    save(top / "in", "ddp", rank(0), rank(1), owner="training", gpu_hours=5000)
    save(top / "in", "small", slow_gemm(9000), owner="inference", gpu_hours=10)
    save(top / "in", "waiting", waiting(), owner="inference", gpu_hours=50000)
    save(top / "in", "invented", slow_gemm(9500), synthetic="true", gpu_hours=90000)
    roclake = Roclake(top / "lake")
    roclake.ingest(top / "in")
    assert roclake("dashboard").exit_code == 0
    return roclake


@pytest.fixture(scope="module")
def reader(browser, fleet):
    with Reader(browser, fleet.lake / "dashboard" / "index.html") as opened:
        yield opened


def cards(reader, title):
    found = reader.section(title).locator(".gain").all()
    parts = (".what b", ".size strong")
    return [tuple(card.locator(part).inner_text() for part in parts) for card in found]


def ranked(fleet, where):
    rows = fleet.rows(f"FROM opportunities WHERE {where} ORDER BY rank")
    assert rows
    return [(row["workload"], f"{row['gain_share']:.1%}") for row in rows]


MEASURED = "side = 'gpu' AND NOT synthetic"


def test_host_gains_and_synthetic_ones_are_ranked_apart(reader, fleet):
    text = reader.open("opportunities")
    assert cards(reader, "On the GPU") == ranked(fleet, MEASURED)
    assert cards(reader, "On the host") == ranked(fleet, "side = 'host' AND NOT synthetic")
    assert cards(reader, "On the GPU (synthetic)") == ranked(fleet, "side = 'gpu' AND synthetic")
    assert "Estimate: the gemm formula at the achievable peak (TraceLens)" in text


@pytest.mark.parametrize(
    ("by", "first"), [("owner", "training"), ("kind", "far from its roofline")]
)
def test_totals_lead_to_their_gains(reader, fleet, by, first):
    reader.open(f"opportunities?by={by}")
    totals = fleet.rows(f"""SELECT {by} AS key, count(*) AS n, sum(score) AS hours
        FROM opportunities WHERE {MEASURED} GROUP BY key ORDER BY hours DESC""")
    assert [(int(row[1]), number(row[3])) for row in reader.rows("Totals")] == [
        (row["n"], float(f"{row['hours']:.2g}")) for row in totals
    ]
    reader.section("Totals").get_by_role("link", name=first).click()
    expect(reader.section("On the GPU").locator(".gain")).to_have_count(totals[0]["n"])
    assert cards(reader, "On the GPU") == ranked(
        fleet, f"{MEASURED} AND {by} = '{totals[0]['key']}'"
    )


def test_the_overview_has_the_best_three_of_the_fleet_or_of_a_team(reader, fleet):
    assert "First results from 5 workloads" in reader.open()
    assert cards(reader, "Best opportunities") == ranked(fleet, MEASURED)[:3]
    assert fleet.value("SELECT min(rank) FROM opportunities WHERE workload = 'small'") > 3
    reader.open("?label.owner=inference")
    expect(reader.section("Best opportunities").locator(".gain")).to_have_count(1)
    assert cards(reader, "Best opportunities") == ranked(fleet, "workload = 'small'")


@pytest.mark.parametrize(
    ("kind", "title", "evidence"),
    [
        ("roofline", "Roofline", "tr.current"),
        ("straggler", "Heat map of ranks", "a.late"),
        ("exposed_communication", "Collectives", "tbody tr"),
        ("host_sync", "Where the time went", ".bar"),
    ],
)
def test_a_gain_leads_to_its_evidence(reader, fleet, kind, title, evidence):
    reader.open(f"opportunities?kind={kind}")
    reader.main.locator(".gain").first.click()
    best = fleet.rows(f"FROM opportunities WHERE kind = '{kind}' ORDER BY synthetic, rank")[0]
    reader.arrive(f"capture/{best['capture_id']}")
    expect(reader.section(title).locator(evidence).first).to_be_in_viewport()


def test_an_operators_name_stays_text(reader):
    reader.open("workload/big?category=other")
    assert MARKUP in reader.section("GPU time by category").inner_text()
    assert reader.page.locator("img").count() == 0


def test_a_later_rank_renews_the_collectives_of_the_first(browser, roclake, inbox):
    for ranks in ([rank(0)], [rank(0), rank(1)]):
        save(inbox, "ddp", *ranks)
        roclake.ingest(inbox)
        roclake("dashboard")
    with Reader(browser, roclake.lake / "dashboard" / "index.html") as reader:
        reader.open(f"capture/{roclake.value('SELECT capture_id FROM captures WHERE rank = 0')}")
        assert number(reader.rows("Collectives")[0][3]) == shown(400_000)


@pytest.mark.parametrize(
    ("source", "headline", "is_judged"),
    [
        (None, r"job spends 98\.8% of its GPU time in gemm kernels", True),
        ("../workloads/resnet-train", r"resnet-train spends 62\.1% of its time in communic", True),
        ("rocprof-compute/mi300x-vcopy", r"vecCopy.* is latency-bound", True),
        ("rocprofv3-csv/docs-pc-sampling", r"One s_waitcnt takes 21\.6% of the samples", False),
        ("att-decoded/gfx950-flydsl-hgemm", r"One s_\w+ takes \S+% of the traced cycles", False),
    ],
)
def test_a_first_capture_leads_with_what_it_shows(
    browser, roclake, inbox, request, monkeypatch, source, headline, is_judged
):
    if source:
        roclake.ingest(request.getfixturevalue("shared") / "captures" / source)
    else:
        roclake.ingest(save(inbox, "job", slow_gemm(4000)))
    roclake("dashboard")
    with Reader(browser, roclake.lake / "dashboard" / "index.html") as reader:
        text = reader.open()
        assert re.match(headline, reader.text("h1"))
        offered = "\n".join(reader.section("What to run next").locator("pre").all_inner_texts())
    assert ("5 more runs of it, and regressions will be detected" in text) == is_judged
    assert ("never judged" in text) == ("att-decoded" in (source or ""))

    monkeypatch.chdir(inbox)
    save(inbox / "captures", "job", slow_gemm(4100), night=1)
    commands = [shlex.split(line) for line in offered.splitlines() if line.startswith("roclake")]
    assert len(commands) == 3
    for _, name, *words in commands:
        result = roclake(name, *words, *["--workers", 0] * (name == "ingest"))
        assert result.exit_code == 0, result.output
    assert roclake.column("SELECT count(*) FROM runs GROUP BY workload") == [2]
