"""Sends each alert once, to its owner's webhook."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime

from roclake.lake.records import Records
from roclake.report.alerts.due import Alert, due_alerts
from roclake.report.alerts.message import Line, compose, lines_of
from roclake.report.alerts.webhook import MessageRefused, Webhook
from roclake.report.rows import Catalog
from roclake.settings.report import ReportSettings
from roclake.support.errors import RoclakeError

_MAX_CHARACTERS = 4000
"""Slack's advice. Some services truncate a longer message instead of refusing it."""


def send_alerts(catalog: Catalog, sent: Records, settings: ReportSettings, now: datetime) -> int:
    """Post the alerts that are due, and return the number of messages delivered.

    An alert is recorded only after its delivery, so the next run retries a failed one.
    """
    routes = _routes(due_alerts(catalog, set(sent.names()), settings, now), settings)
    failures, messages = [], 0
    for webhook, alerts in routes.items():
        try:
            for lines in _deliver(webhook, lines_of(alerts, settings.dashboard_url), now):
                messages += 1
                for line in lines:
                    _record(line.alerts, sent, now)
        except RoclakeError as error:
            failures.append(error)
    if failures:
        raise RoclakeError(
            ", ".join(failure.source for failure in failures),
            "; ".join(dict.fromkeys(failure.cause for failure in failures)),
            "Check the webhook. Its alerts stay due, and the next run sends them",
        )
    return messages


def _deliver(webhook: Webhook, lines: list[Line], now: datetime) -> Iterator[list[Line]]:
    """Yield the lines of each message once it is delivered. One that is too long is halved."""
    text = compose(lines, now)
    if len(lines) == 1:
        try:
            webhook.post(text)
        except MessageRefused:
            if (brief := lines[0].brief()) == lines[0]:
                raise
            webhook.post(compose([brief], now))
        yield lines
        return
    if len(text) <= _MAX_CHARACTERS:
        with suppress(MessageRefused):
            webhook.post(text)
            yield lines
            return
    half = len(lines) // 2
    yield from _deliver(webhook, lines[:half], now)
    yield from _deliver(webhook, lines[half:], now)


def _record(alerts: Sequence[Alert], sent: Records, now: datetime) -> None:
    for alert in alerts:
        for name, about in alert.records.items():
            sent.append({"kind": alert.kind, "about": about, "sent_at": now.isoformat()}, name)


def _routes(alerts: Sequence[Alert], settings: ReportSettings) -> dict[Webhook, list[Alert]]:
    # Names from the environment arrive in lower case.
    by_owner = {
        owner.casefold(): Webhook(url, f"report.owner_webhooks.{owner}")
        for owner, url in settings.owner_webhooks.items()
    }
    default = Webhook(settings.webhook_url, "report.webhook_url") if settings.webhook_url else None
    routes = defaultdict(list)
    for alert in alerts:
        if webhook := by_owner.get((alert.owner or "").casefold(), default):
            routes[webhook].append(alert)
    return routes
