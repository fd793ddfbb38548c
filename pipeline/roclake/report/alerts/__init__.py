"""Sends each alert once, to its owner's webhook."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from roclake.lake.records import Records
from roclake.report.alerts.due import Alert, due_alerts
from roclake.report.alerts.message import compose
from roclake.report.alerts.webhook import Webhook
from roclake.report.rows import Catalog
from roclake.settings.report import ReportSettings
from roclake.support.errors import RoclakeError


def send_alerts(catalog: Catalog, sent: Records, settings: ReportSettings, now: datetime) -> int:
    """Post one message to each webhook that has alerts, and return the number delivered.

    An alert is recorded only after its delivery, so the next run retries a failed one.
    """
    routes = _routes(due_alerts(catalog, set(sent.names()), settings, now), settings)
    failures = []
    for webhook, alerts in routes.items():
        try:
            webhook.post(compose(alerts, settings.dashboard_url, now))
        except RoclakeError as error:
            failures.append(error)
            continue
        for alert in alerts:
            for name, about in alert.records.items():
                sent.append({"kind": alert.kind, "about": about, "sent_at": now.isoformat()}, name)
    if failures:
        raise RoclakeError(
            ", ".join(failure.source for failure in failures),
            "; ".join(dict.fromkeys(failure.cause for failure in failures)),
            "Check the webhook. Its alerts stay due, and the next run sends them",
        )
    return len(routes)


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
