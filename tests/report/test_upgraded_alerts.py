"""An upgrade announces nothing again, and no old history as news."""

import json
import shutil

from roclake.api.report import notify
from roclake.settings import Settings
from tests.support.fleet import night_of, write_capture

NOTIFY = """
import sys
from pipeline.api.report import notify
from pipeline.model.settings import Settings
notify(Settings(lake=sys.argv[1], report={"webhook_url": sys.argv[2]}))
"""
SMALL = [f"small{number}" for number in range(6)]


def write_nights(folder, nights):
    """`spiky` has slow outliers, so the release only suspects its step on night 17."""
    for night in nights:
        spiky = (1.1 if night >= 17 else 1.08 if night in (3, 9) else 1) + night % 3 / 1000
        kernels = {
            "spiky": 20_000 * spiky,
            "plain": 20_000 * (1.5 if night >= 7 else 1),
            "later": 20_000 * (1.5 if night >= 19 else 1),
        }
        kernels |= dict.fromkeys(SMALL, 100_000 * (1.07 if night >= 12 else 1))
        write_capture(folder / f"night-{night}", kernels, night, workload="train", host="a")


def test_only_what_later_runs_confirm_is_announced(roclake, release, inbox, chat):
    def confirmed(rows):
        return {row["name"]: row["regression_id"] for row in rows if row["state"] == "confirmed"}

    def announced():
        settings = Settings(lake=str(roclake.lake), report={"webhook_url": chat.url()})
        notify(settings, now=night_of(19, 4))
        return "\n".join(chat.take())

    write_nights(inbox, range(20))
    release(roclake.lake, "ingest", inbox, "--workers", 0)
    before = confirmed(json.loads(release(roclake.lake, "regressions", "--json").stdout))
    release.python(NOTIFY, roclake.lake, chat.url())
    assert before.keys() == {"plain", *SMALL}
    assert "plain" in "\n".join(chat.take())

    assert announced() == ""
    after = confirmed(roclake.rows("FROM regressions"))
    assert after.keys() == {"spiky", "GPU time", *before}
    assert after.items() >= before.items()
    (roclake.lake / "catalog.duckdb").unlink()
    assert announced() == ""

    shutil.rmtree(inbox)
    write_nights(inbox, (20, 21))
    roclake.ingest(inbox)
    text = announced()
    assert "`later` is 50.0% slower" in text
    assert "`spiky` is" in text
    assert text.count("•") == 2
