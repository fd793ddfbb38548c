from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from roclake.report.freshness import freshness
from roclake.report.summary import summary_markdown
from roclake.settings.report import ReportSettings
from roclake.support.errors import UsageError
from roclake.support.markdown import escaped
from tests.support.fleet import Fleet, night_of

MARKDOWN = MarkdownIt("js-default", {"html": True})
HISTORIES = {
    "opened": ("vision", [400] * 24 + [500] * 6),
    "older": ("vision", [400] * 10 + [600] * 20),
    "fixed": ("speech", [400] * 12 + [480] * 11 + [400] * 7),
    "silent": ("speech", [400] * 18),
    "new": (None, [None] * 29 + [300]),
}


@pytest.fixture(scope="module")
def report():
    fleet = Fleet(noise=0)
    for workload, (owner, levels) in HISTORIES.items():
        for night, level in ((night, level) for night, level in enumerate(levels) if level):
            facts = {"labels": {"owner": owner} if owner else {}, "synthetic": workload == "new"}
            fleet.add(workload, night, {"gemm": level * 1000}, host="ab"[night % 2], **facts)
    catalog, now = fleet.publish().catalog, night_of(29, 4)
    arrivals = freshness(catalog, ReportSettings(), now)
    return lambda since, by=None: summary_markdown(catalog, arrivals, night_of(since, -2), now, by)


def tables(markdown):
    """The body of each table as Markdown renders it, under its heading."""
    found, heading, tokens = {}, None, MARKDOWN.parse(markdown)
    for token, following in pairwise(tokens):
        if token.type == "heading_open":
            heading = following.content
        elif token.type == "tr_open" and following.type == "td_open":
            found.setdefault(heading, []).append([])
        elif token.type == "td_open":
            found[heading][-1].append(following.content)
    return found


def test_each_workloads_change_is_set_against_the_time_before_the_period(report):
    assert tables(report(20))["Workloads"] == [
        ["fixed", "10", "4.80 ms", "4.00 ms", "-16.7%", ""],
        ["new (synthetic)", "1", "–", "3.00 ms", "–", "too few comparable runs"],
        ["older", "10", "6.00 ms", "6.00 ms", "+0.0%", ""],
        ["opened", "10", "4.00 ms", "5.00 ms", "+25.0%", ""],
        ["silent", "0", "4.00 ms", "–", "–", "no capture since 2025-03-18"],
    ]
    assert "Times cover only what was profiled" in report(20)
    assert "marked synthetic are invented" in report(20)


def test_a_period_longer_than_the_lake_starts_from_the_first_runs(report):
    assert ["older", "30", "4.00 ms", "6.00 ms", "+50.0%", ""] in tables(report(-9))["Workloads"]


def test_regressions_are_listed_as_opened_fixed_and_still_open(report):
    found = tables(report(20))
    assert "31 profiled runs of 4 workloads. Regressions: 1 opened, 1 fixed, 2 still" in report(20)
    assert found["Regressions opened"] == [
        ["opened", "gemm", "+25.0%", "1.00 ms", "fleet", "2025-03-25", "open"]
    ]
    assert [(row[0], row[-1]) for row in found["Regressions fixed"]] == [
        ("fixed", "fixed 2025-03-24")
    ]
    assert [row[0] for row in found["Regressions still open"]] == ["older", "opened"]


def test_a_label_gives_each_of_its_values_a_section(report):
    parts = report(20, "owner").split("\n## ")[1:]
    assert {
        part.splitlines()[0]: [row[0] for row in tables(part)["Workloads"]] for part in parts
    } == {
        "owner: speech": ["fixed", "silent"],
        "owner: vision": ["older", "opened"],
        "No owner": ["new (synthetic)"],
    }
    with pytest.raises(UsageError, match=r"no capture has the label 'team'.*owner"):
        report(20, "team")


@given(st.text("ab1_*`[]()<>&;#|\\!~$@:/ ", min_size=1).filter(str.strip))
def test_any_name_renders_as_itself_in_a_table(name):
    tokens = MARKDOWN.parse(f"| x |\n| --- |\n| {escaped(name)} |")
    [_, cell] = [token.children for token in tokens if token.type == "inline"]
    assert [(part.type, part.content) for part in cell] == [("text", " ".join(name.split()))]


def test_escaping_stops_mentions_and_images_and_keeps_kernel_names_readable():
    assert escaped("@all ![a](b) _x_ rms_norm") == r"&#64;all \!\[a\](b) \_x\_ rms_norm"


@pytest.mark.parametrize(
    ("since", "cause"), [("last spring", "is not a date"), ("2999-01-01", "is in the future")]
)
def test_a_wrong_date_is_explained(roclake, since, cause):
    result = roclake("report", "--since", since)
    assert (result.exit_code, cause in result.stderr) == (2, True)
