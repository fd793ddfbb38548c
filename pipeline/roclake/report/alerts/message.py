"""Formats a night's alerts as messages in Slack's markup."""

import html
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from urllib.parse import quote

from roclake.report.alerts.due import Alert, Kind
from roclake.report.rows import ChangeGroup, Row, grouped, shortened
from roclake.support.display import amount, duration, plural, printable
from roclake.support.kernel_display import short_names, slower_or_faster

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
_BRIEF_CHARACTERS = 300


@dataclass(frozen=True)
class Line:
    kind: Kind
    text: str
    alerts: Sequence[Alert]
    """The alerts that count as sent once this line is delivered."""

    def brief(self) -> "Line":
        """Cut short, with no open quote, link or character reference."""
        if len(self.text) <= _BRIEF_CHARACTERS:
            return self
        text = re.sub(r"<[^>]*$|&\w*$", "", self.text[:_BRIEF_CHARACTERS])
        return Line(self.kind, text + "…" + "`" * (text.count("`") % 2), self.alerts)


def lines_of(alerts: Sequence[Alert], dashboard_url: str | None) -> list[Line]:
    rows = shortened([alert.row | {"alert": alert} for alert in alerts])
    lines = []
    for kind in _HEADINGS:
        entries = list(_entries(kind, [row for row in rows if row["alert"].kind == kind]))
        for text, page, members in entries[:_MAX_LINES]:
            link = f" <{_escaped(dashboard_url)}#/{page}|Open>" if dashboard_url else ""
            lines.append(Line(kind, f"• {text}{link}", [row["alert"] for row in members]))
        if rest := entries[_MAX_LINES:]:
            counted = [row["alert"] for _, _, members in rest for row in members]
            lines.append(Line(kind, f"… and {len(rest):,} more on the dashboard.", counted))
    return lines


def compose(lines: Sequence[Line], now: datetime) -> str:
    parts = [f"*roclake, {now:%Y-%m-%d}*"]
    for kind, section in groupby(lines, lambda line: line.kind):
        parts += ["", f"*{_HEADINGS[kind]}*", *(line.text for line in section)]
    return "\n".join(parts)


def _entries(kind: Kind, found: list[Row]) -> Iterator[tuple[str, str, list[Row]]]:
    """Each line's text, its page within the dashboard, and the rows that it reports."""
    if kind == "overdue":
        for row in found:
            yield *_overdue(row), [row]
    elif kind == "refused":
        by_workload = defaultdict(list)
        for row in found:
            by_workload[row["workload"]].append(row)
        for refused in by_workload.values():
            yield _refusal(refused), "ingestion", refused
    else:
        for group in grouped(found):
            text = _recovery(group) if kind == "recovered" else _change(group)
            yield text, f"regression/{group.lead['regression_id']}", group.members


def _change(group: ChangeGroup) -> str:
    lead = group.lead
    where = {"fleet": " across the fleet", "host": f" on {_code(group.place or '')}"}
    by = slower_or_faster(lead["ratio"])
    if lead["unit"] == "bytes":
        by = f"{abs(lead['ratio'] - 1):,.1%} {'higher' if lead['ratio'] > 1 else 'lower'}"
    before, after = (amount(lead[level], lead["unit"]) for level in ("before_ns", "after_ns"))
    text = (
        f"{_subject(group)} {by}{where.get(lead['scope'], '')} since "
        f"{lead['started_at']:%Y-%m-%d} ({before} → {after})."
    )
    if group.lost_ns:
        verb = "Costs" if lead["ratio"] > 1 else "Saves"
        text += f" {verb} {duration(abs(group.lost_ns))} of GPU time a run."
    if lead["kernels_after"] and lead["vanished_kernels"] and lead["new_kernels"]:
        kernels = lead["vanished_kernels"][0], lead["new_kernels"][0]
        short = short_names(kernels)
        text += f" Its kernel {_code(short[kernels[0]])} became {_code(short[kernels[1]])}."
    differences = [
        _code(f"{one['what']} {one['before'] or 'unset'} → {one['after'] or 'unset'}", 80)
        for one in lead["what_changed"] or []
        if one["what"] != "host" or lead["scope"] != "fleet"
    ][:3]
    if differences:
        text += f" Also changed: {', '.join(differences)}."
    if lead["likely_cause"]:
        text += f" Likely cause: {_code(lead['likely_cause'], 160)}"
    return f"{text} Id {_code(lead['regression_id'])}."


def _recovery(group: ChangeGroup) -> str:
    when = group.lead["recovered_at"]
    return f"{_subject(group)} back at the old level{f' since {when:%Y-%m-%d}' if when else ''}."


def _subject(group: ChangeGroup) -> str:
    others = len(group.members) - 1
    more = f" (with {plural(others, 'other')})" if others else ""
    return f"{_workload(group.lead)}: {_code(group.lead['name'])}{more} is"


def _overdue(row: Row) -> tuple[str, str]:
    interval = "daily" if row["every_days"] == 1 else f"every {row['every_days']} days"
    text = f"{_workload(row)} ran {interval}, but has no capture since {row['last_at']:%Y-%m-%d}."
    return text, f"workload/{quote(row['workload'], safe='')}"


def _refusal(refused: list[Row]) -> str:
    first = refused[0]
    who = _workload(first) if first["workload"] else "Unknown workload"
    more = f" and {plural(len(refused) - 1, 'other source')}" if len(refused) > 1 else ""
    why = _code(f"{first['cause']}. {first['remedy']}", 300)
    return f"{who}: {_code(first['source'], 200)}{more}: {why}"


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
