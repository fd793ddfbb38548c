"""Formats a night's alerts as one message in Slack's markup."""

import html
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from urllib.parse import quote

from roclake.report.alerts.due import Alert, Kind
from roclake.report.rows import ChangeGroup, Row, grouped, shortened
from roclake.support.display import duration, plural, printable
from roclake.support.kernel_display import slower_or_faster

_MAX_LINES = 10
"""Per section, since chat services truncate long messages."""
_HEADINGS: dict[Kind, str] = {
    "confirmed": "Confirmed regressions",
    "suspect": "Large slowdowns, not yet confirmed",
    "overdue": "Stopped arriving",
    "refused": "Refused",
    "recovered": "Recovered",
    "improved": "Confirmed improvements",
}
Line = tuple[str, str]
"""A text, and the address of its page within the dashboard."""


def compose(alerts: Sequence[Alert], dashboard_url: str | None, now: datetime) -> str:
    parts = [f"*roclake, {now:%Y-%m-%d}*"]
    rows = shortened([alert.row for alert in alerts])
    for kind, heading in _HEADINGS.items():
        found = [row for alert, row in zip(alerts, rows, strict=True) if alert.kind == kind]
        lines = list(_lines(kind, found))
        if lines:
            parts += ["", f"*{heading}*"]
        for text, page in lines[:_MAX_LINES]:
            link = f" <{_escaped(dashboard_url)}#/{page}|Open>" if dashboard_url else ""
            parts.append(f"• {text}{link}")
        if len(lines) > _MAX_LINES:
            parts.append(f"… and {len(lines) - _MAX_LINES:,} more on the dashboard.")
    return "\n".join(parts)


def _lines(kind: Kind, found: list[Row]) -> Iterator[Line]:
    if kind == "overdue":
        yield from map(_overdue, found)
    elif kind == "refused":
        by_workload = defaultdict(list)
        for row in found:
            by_workload[row["workload"]].append(row)
        yield from map(_refusal, by_workload.values())
    else:
        for group in grouped(found):
            text = _recovery(group) if kind == "recovered" else _change(group)
            yield text, f"regression/{group.lead['regression_id']}"


def _change(group: ChangeGroup) -> str:
    lead = group.lead
    where = {"fleet": " across the fleet", "host": f" on {_code(group.place or '')}"}
    text = (
        f"{_subject(group)} {slower_or_faster(lead['ratio'])}{where.get(lead['scope'], '')} since "
        f"{lead['started_at']:%Y-%m-%d} ({duration(lead['before_ns'])} → "
        f"{duration(lead['after_ns'])}). {'Costs' if lead['ratio'] > 1 else 'Saves'} "
        f"{duration(abs(group.lost_ns))} of GPU time a run."
    )
    differences = [
        _code(f"{one['what']} {one['before'] or 'unset'} → {one['after'] or 'unset'}", 80)
        for one in lead["what_changed"] or []
        if one["what"] != "host" or lead["scope"] != "fleet"
    ][:3]
    if differences:
        text += f" Also changed: {', '.join(differences)}."
    return f"{text} Id {_code(lead['regression_id'])}."


def _recovery(group: ChangeGroup) -> str:
    when = group.lead["recovered_at"]
    return f"{_subject(group)} back at the old level{f' since {when:%Y-%m-%d}' if when else ''}."


def _subject(group: ChangeGroup) -> str:
    others = len(group.members) - 1
    more = f" (with {plural(others, 'other')})" if others else ""
    return f"{_workload(group.lead)}: {_code(group.lead['name'])}{more} is"


def _overdue(row: Row) -> Line:
    interval = "daily" if row["every_days"] == 1 else f"every {row['every_days']} days"
    text = f"{_workload(row)} ran {interval}, but has no capture since {row['last_at']:%Y-%m-%d}."
    return text, f"workload/{quote(row['workload'], safe='')}"


def _refusal(refused: list[Row]) -> Line:
    first = refused[0]
    who = _workload(first) if first["workload"] else "Unknown workload"
    more = f" and {plural(len(refused) - 1, 'other source')}" if len(refused) > 1 else ""
    why = _code(f"{first['cause']}. {first['remedy']}", 300)
    return f"{who}: {_code(first['source'], 200)}{more}: {why}", "ingestion"


def _workload(row: Row) -> str:
    return _code(row["workload"]) + (" (synthetic)" if row["synthetic"] else "")


def _code(text: str, width: int = 100) -> str:
    """Quote text from a capture, so that it makes no formatting, link or mention."""
    text = printable(" ".join(text.split())).replace("`", "'")
    if len(text) > width:
        text = f"{text[: width // 2]}…{text[-width // 2 :]}"
    return f"`{_escaped(text)}`"


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)
