"""Nights pass in an invented fleet, and a loopback server receives what they send."""

import logging
import re
from types import SimpleNamespace

import pytest

from roclake.lake.layout import open_lake
from roclake.lake.records import Records
from roclake.report.alerts import send_alerts, webhook
from roclake.settings import Settings
from roclake.settings.report import ReportSettings
from roclake.support.errors import RoclakeError
from tests.support.fleet import Fleet, night_of
from tests.support.webhook import HANG_UP


class Nights:
    def __init__(self, lake, chat):
        self.fleet, self.chat, self.night = Fleet(noise=0.005), chat, -1
        self.sent = Records(open_lake(Settings(lake=str(lake)), create=True), "alerts")
        self.settings = {"webhook_url": chat.url()}

    def add(self, night, gemm_us, workload="train", **facts):
        facts = {"host": "ab"[night % 2]} | facts
        self.fleet.add(workload, night, {"gemm": gemm_us * 1000, "norm": 50_000}, **facts)

    def history(self, *levels, **facts):
        for self.night, gemm_us in enumerate(levels):
            self.add(self.night, gemm_us, **facts)

    def send(self):
        self.fleet.publish()
        settings = ReportSettings(**self.settings)
        return send_alerts(self.fleet.catalog, self.sent, settings, night_of(self.night, 4))

    def next(self, gemm_us=None):
        """Let one night pass, with a run or without, and return its messages."""
        self.night += 1
        if gemm_us:
            self.add(self.night, gemm_us)
        self.send()
        return self.chat.take()


@pytest.fixture
def nights(tmp_path, chat):
    return Nights(tmp_path / "lake", chat)


@pytest.fixture
def pauses(monkeypatch):
    asked = []
    monkeypatch.setattr(webhook, "time", SimpleNamespace(sleep=asked.append))
    return asked


def headings(messages):
    return [line for text in messages for line in text.splitlines()[1:] if line.startswith("*")]


def test_a_regression_is_told_once_when_confirmed_and_once_when_it_recovers(nights):
    nights.history(*[400] * 12)
    told = [nights.next(level) for level in (400, 480, 480, 480, 480, 480, 400, 400, 400, 400)]

    assert [headings(messages) for messages in told] == [
        *([], [], [], ["*Confirmed regressions*"], [], []),
        *([], [], ["*Recovered*"], []),
    ]
    [confirmed] = told[3]
    assert re.search(r"`train`: `gemm` is (19|20)\.\d% slower across the fleet", confirmed)
    assert "since 2025-03-14" in confirmed
    assert "Also changed" not in confirmed, "the scheduler's choice of host is no clue"


@pytest.mark.parametrize(("level", "first_night"), [(490, 0), (520, 1)])
def test_a_suspect_is_told_on_its_first_night_only_if_it_is_over_25_percent(
    nights, level, first_night
):
    nights.history(*[400] * 12)
    assert headings(nights.next(level)) == ["*Large slowdowns, not yet confirmed*"] * first_night
    assert nights.next(level) == []
    assert headings(nights.next(level)) == ["*Confirmed regressions*"]


def test_a_late_capture_that_moves_the_start_does_not_repeat_the_alert(nights):
    nights.history(*[400] * 12)
    for nights.night in (13, 14, 15):
        nights.add(nights.night, 480)
    assert nights.send() == 1
    [first_id] = nights.fleet.found("regression_id")

    nights.add(12, 480)

    assert nights.send() == 0
    assert nights.fleet.found("regression_id") != [first_id]


def test_a_second_step_in_the_same_kernel_is_news(nights):
    nights.history(*[400] * 12, *[480] * 10)
    assert nights.send() == 1
    nights.chat.take()
    told = [text for _ in range(4) for text in nights.next(580)]
    assert headings(told) == ["*Confirmed regressions*"]


def test_a_slow_host_is_one_line_on_one_night(nights):
    told = []
    for nights.night in range(20):
        for rank, host in enumerate("abcd"):
            slow = 1.15 if host == "c" and nights.night >= 10 else 1
            kernels = {f"kernel{n}": 100_000 * n * slow for n in range(1, 5)}
            nights.fleet.add("train", nights.night, kernels, host=host, rank=rank, world_size=4)
        if nights.night >= 10:
            nights.send()
            told += nights.chat.take()

    [message] = told
    assert message.count("•") == 1
    assert "slower on `c`" in message


def test_silence_is_told_once_and_again_after_the_next_outage(nights):
    nights.history(*[400] * 8)
    [message] = nights.next()
    assert "`train` ran daily, but has no capture since 2025-03-08." in message
    assert nights.next() == []
    assert [nights.next(400), nights.next(400)] == [[], []]
    assert headings(nights.next()) == ["*Stopped arriving*"]


def test_each_owner_gets_one_message_and_the_rest_go_to_the_default(nights, chat):
    for workload, owner in (("a", "Vision"), ("b", "Vision"), ("c", "speech"), ("d", None)):
        labels = {"owner": owner} if owner else {}
        nights.history(*[400] * 10, *[480] * 3, workload=workload, labels=labels)
    nights.settings |= {
        "owner_webhooks": {"vision": chat.url("vision")},
        "dashboard_url": "https://perf.example/gpu/",
    }

    assert nights.send() == 2

    [vision], [rest] = chat.take("vision"), chat.take()
    assert [[f"`{name}`:" in text for name in "abcd"] for text in (vision, rest)] == [
        [True, True, False, False],
        [False, False, True, True],
    ]
    [(id,)] = nights.fleet.found("regression_id", "workload = 'a'")
    assert f"<https://perf.example/gpu/#/regression/{id}|Open>" in vision


def test_a_long_message_says_how_much_it_leaves_out(nights, chat):
    for workload in range(12):
        nights.history(*[400] * 8, *[480] * 4, workload=f"w{workload}")
    nights.send()
    [message] = chat.take()
    assert (message.count("•"), "and 2 more" in message) == (10, True)


def test_a_server_that_fails_throttles_and_recovers_gets_the_message_once(nights, chat, pauses):
    nights.history(*[400] * 10, *[480] * 3)
    chat.answers["all"] = [500, HANG_UP, 503, (429, 7), 502]

    with pytest.raises(RoclakeError, match=r"report\.webhook_url: .* status 503.*next run"):
        nights.send()
    assert chat.take() == []

    assert headings(nights.next(480)) == ["*Confirmed regressions*"]
    assert (chat.attempts, pauses) == (6, [1, 4, 7, 4])
    assert nights.next(480) == []


@pytest.mark.parametrize("answer", [404, 302, (429, 3600)])
def test_what_a_quick_retry_cannot_mend_waits_for_the_next_run(nights, chat, pauses, answer):
    nights.history(*[400] * 10, *[480] * 3)
    chat.answers["all"] = [answer]
    with pytest.raises(RoclakeError):
        nights.send()
    assert (chat.attempts, pauses) == (1, [])
    assert nights.send() == 1


def test_one_broken_webhook_holds_up_no_other_and_its_url_stays_secret(nights, chat, caplog):
    for owner in ("vision", "speech"):
        nights.history(*[400] * 10, *[480] * 3, workload=owner, labels={"owner": owner})
    nights.settings = {"owner_webhooks": {name: chat.url(name) for name in ("speech", "vision")}}
    chat.answers["speech"] = [403]

    with caplog.at_level(logging.INFO), pytest.raises(RoclakeError) as failure:
        nights.send()

    assert "report.owner_webhooks.speech" in str(failure.value)
    assert "s3cr3t" not in str(failure.value) + caplog.text
    assert (len(chat.take("vision")), chat.take("speech")) == (1, [])
    assert nights.send() == 1
    assert (chat.take("vision"), len(chat.take("speech"))) == ([], 1)


def test_a_webhook_that_is_no_url_is_explained(nights):
    nights.history(*[400] * 10, *[480] * 3)
    nights.settings = {"webhook_url": "#gpu-alerts"}
    with pytest.raises(RoclakeError, match="not an http or https URL"):
        nights.send()


def slow_workloads(nights, count, link):
    names = [f"w{number}" for number in range(count)]
    for name in names:
        nights.history(*[400] * 8, *[480] * 4, workload=name)
    nights.settings["dashboard_url"] = f"https://perf.example/{'x' * link}"
    return names


@pytest.mark.parametrize(
    ("limit", "status", "link"),
    [(2000, 400, 200), (700, 413, 0), (400, 400, 500), (9999, 400, 400)],
)
def test_a_message_too_long_for_its_webhook_is_split(nights, chat, limit, status, link):
    names = slow_workloads(nights, 9, link)
    chat.max_characters, chat.too_long = limit, status

    count = nights.send()

    messages = chat.take()
    assert count == len(messages) > 1
    assert sorted(re.findall(r"• `(w\d)`", "".join(messages))) == names
    assert headings(messages) == ["*Confirmed regressions*"] * count
    assert all(len(text) <= 4000 and text.count("<") == text.count(">") for text in messages)
    assert nights.send() == 0


def test_only_the_parts_that_failed_are_sent_again(nights, chat):
    names = slow_workloads(nights, 12, 400)
    chat.answers["all"] = [200, 403]

    with pytest.raises(RoclakeError, match="status 403"):
        nights.send()
    nights.send()

    assert sorted(re.findall(r"• `(w\d+)`", "".join(chat.take()))) == sorted(names)


def test_a_webhook_that_refuses_everything_gets_few_requests(nights, chat):
    slow_workloads(nights, 8, 0)
    chat.max_characters = 0

    with pytest.raises(RoclakeError, match="status 400"):
        nights.send()

    assert chat.attempts == 4, "8 lines, then 4, 2 and 1"
