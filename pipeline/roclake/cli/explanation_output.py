"""Prints the explanation of a capture or run on one screen."""

from collections.abc import Iterator, Sequence
from typing import Any

from roclake.api.opportunities import Explanation
from roclake.cli.opportunity_output import HEADINGS, titles
from roclake.cli.terminal import PAGE_WIDTH, Printer
from roclake.support.display import duration, plural, size, workload_name
from roclake.support.kernel_display import short_names
from roclake.support.operator_display import rate, shapes, share

Row = dict[str, Any]

_TABLE_ROWS, _MOST_OF_EACH, _GAINS_IN_FULL = 6, 2, 3
_MOSTLY, _WORTH_NOTING = 0.8, 0.2
_NO_ROOFLINE = "– lacks a formula, shape or peak, so {} of the window may hide further gains."
_USAGE = ("l2_hit_rate", "valu_busy", "mfma_busy", "memory_unit_busy")
_BEATS = "! It beats its datasheet roofline, so its formula or peak does not fit. It is not ranked."


def show_explanation(found: Explanation, printer: Printer) -> None:
    ranks = f"mean of {found.ranks:,} ranks" if found.ranks > 1 else None
    run = f"{workload_name(found.workload, found.synthetic)}, run {found.run}"
    printer.heading(_cut(", ".join(filter(None, [run, found.gpu_model, ranks])), PAGE_WIDTH))
    printer.paragraphs(_overview(found))
    operators = found.operators[:_TABLE_ROWS]
    if (found.coverage["operator_share"] or 0) < _MOSTLY:
        operators = [row for row in operators[:_MOST_OF_EACH] if row["share"] >= 0.01]
    if len(operators) < _MOST_OF_EACH + 1 and found.kernels:
        _show_kernels(found.kernels[: _TABLE_ROWS - len(operators)], printer)
    _show_operators(operators, printer)
    _show_speed_of_light(found.speed_of_light[: 2 if found.opportunities else 3], printer)
    _show_gains(found, printer)
    if found.warnings:
        printer.gap()
        more = len(found.warnings) - 1
        first = _cut(found.warnings[0], 2 * PAGE_WIDTH - 35)
        printer.paragraphs([f"Note: {first}{f' ({more:,} more in --json)' if more else ''}"])


def _overview(found: Explanation) -> Iterator[str]:
    if found.is_counter_pass and found.window_ns:
        busy = duration(found.window_ns - found.breakdown["idle_ns"])
        yield f"One pass of counter collection kept the GPU busy for {busy}."
    elif found.window_ns:
        parts = (
            f"{share(time / found.window_ns)} {name.removesuffix('_ns').replace('_', ' ')}"
            for name, time in found.breakdown.items()
            if time >= 0.0005 * found.window_ns
        )
        scope = " in steps" if found.steps else ""
        yield f"GPU window{scope}: {duration(found.window_ns)}. {', '.join(parts)}."
        yield _steps(found.steps)
        used = [f"{share(part)} {name}" for name, part in found.categories.items() if part >= 0.01]
        yield f"Kernel time: {', '.join(used[:4])}."
    else:
        held = ", ".join(f"{rows:,} {kind}" for kind, rows in [*found.records.items()][:6])
        yield f"It has no kernel times. Its rows: {held or 'none'}."
    for trace in found.thread_traces[:_MOST_OF_EACH]:
        yield _thread_trace(trace)
    if found.collectives:
        yield f"Collectives: {'; '.join(map(_collective, found.collectives[:_MOST_OF_EACH]))}."
    yield _coverage(found)


def _steps(kinds: Sequence[Row]) -> str:
    if not kinds:
        return "Steps: none marked, so set-up counts too and the host is not judged."
    told = [
        f"{kind['steps']:,.0f} × {duration(kind['gpu_ns'])} of kernels"
        + ("" if kind["step_kind"] == "step" else f" ({kind['step_kind']})")
        for kind in kinds[:_MOST_OF_EACH]
    ]
    others = [plural(len(kinds) - len(told), "other kind")] if len(kinds) > len(told) else []
    return f"Steps: {'; '.join(told + others)}."


def _collective(row: Row) -> str:
    words = [f"{row['calls']:,.0f} × {row['name'] or 'unnamed'}"]
    if row["bytes"] is not None:
        words.append(f"of {size(row['bytes'])}")
    if row["latency_ns"] is not None:
        words.append(f"in {duration(row['latency_ns'])}")
    if row["bus_bytes_per_s"]:
        words.append(f"at {rate(row['bus_bytes_per_s'], 'B')} bus bandwidth")
    return " ".join(words)


def _thread_trace(trace: Row) -> str:
    name = short_names([trace["kernel_name"]], 50)[trace["kernel_name"]]
    text = f"Thread trace of {name}: {plural(trace['waves_seen'] or 0, 'wave')}"
    if trace["stall_share"] is None:
        return f"{text}, with no instructions."
    return (
        f"{text}; {share(trace['issue_share'])} of cycles issuing, {share(trace['stall_share'])} "
        f"stalled. In a lake, `roclake hotspots {trace['capture_id']}` ranks the stalls."
    )


def _coverage(found: Explanation) -> str:
    coverage = found.coverage
    if coverage["operator_share"] is None:
        return "Operators explain no GPU time. Record with PyTorch's profiler, or --runtime-trace."
    text = f"Operators explain {share(coverage['operator_share'])} of GPU time"
    if coverage["operator_share"] and not found.operators:
        text = f"{text}, but they are only marker ranges"
    elif coverage["operator_share"]:
        text += f"; {share(coverage['shape_share'])} has shapes"
        text += f" and {share(coverage['modelled_share'])} a roofline"
    return f"{text}. {coverage['advice'] or ''}".rstrip()


def _show_kernels(kernels: Sequence[Row], printer: Printer) -> None:
    names = short_names((kernel["kernel_name"] for kernel in kernels), 46)
    rows = [
        (
            _cut(names[kernel["kernel_name"]], 56),
            _cut(kernel["category"] or "", 13),
            f"{kernel['calls']:,.0f}",
            duration(kernel["total_ns"]),
            share(kernel["share"]),
        )
        for kernel in kernels
    ]
    printer.table(("Kernel", "Category", "Calls", "Time", "Share"), rows, texts=2)


def _show_operators(operators: Sequence[Row], printer: Printer) -> None:
    rows = [
        (
            _cut_middle(row["name"].removeprefix("aten::"), 29, tail=20),
            _cut_middle(shapes(row["input_dims"], row["input_types"]), 31, tail=5),
            share(row["share"]),
            _achieved(row),
            share(row["roofline_share"]) + "!" * bool(row["beats_roofline"]),
        )
        for row in operators
    ]
    printer.table(("Operator", "Inputs", "Window", "Rate", "% datasheet"), rows, texts=2)
    if any(row["beats_roofline"] for row in operators):
        printer.paragraphs([_BEATS])
    unknown = sum(row["share"] for row in operators if row["roofline_share"] is None)
    if unknown >= _WORTH_NOTING:
        printer.paragraphs([_NO_ROOFLINE.format(share(unknown))])


def _achieved(row: Row) -> str:
    """The rate that bounds it."""
    if row["bound"] == "memory" or (row["bytes_per_s"] and not row["flops_per_s"]):
        return rate(row["bytes_per_s"], "B")
    return rate(row["flops_per_s"], "FLOP") if row["flops_per_s"] else "–"


def _show_speed_of_light(kernels: Sequence[Row], printer: Printer) -> None:
    if not kernels:
        return
    printer.gap()
    printer.heading("Speed of light")
    names = short_names((kernel["kernel_name"] for kernel in kernels), 60)
    for kernel in kernels:
        shown = [text for metric in kernel["metrics"] if (text := _metric(metric))]
        bound = f"{kernel['bound']}-bound" if kernel["bound"] else "bound unknown"
        details = [", ".join(shown), kernel["bound_reason"]]
        printer.item(f"{names[kernel['kernel_name']]}: {bound}", [d for d in details if d])


def _metric(row: Row) -> str | None:
    name, value = row["metric"], row["value"]
    if value is None:
        return None
    if name == "hbm_bytes_per_s" or (name.endswith("flops_per_s") and value):
        text = rate(value, "B" if name.startswith("hbm") else "FLOP")
        shares = {"datasheet": row["peak_share"], "achievable": row["achievable_share"]}
        told = [f"{share(part)} of {peak}" for peak, part in shares.items() if part is not None]
        peak = f" ({', '.join(told)})" if told else ""
        return f"{name.rsplit('_', 3)[0].replace('_', ' ')} {text}{peak}"
    if name in _USAGE:
        return f"{name.replace('_', ' ')} {share(value)}"
    return None


def _show_gains(found: Explanation, printer: Printer) -> None:
    on_gpu, on_host = ([r for r in found.opportunities if r["side"] == side] for side in HEADINGS)
    in_full = _GAINS_IN_FULL - bool(found.speed_of_light or len(on_host) > 1)
    if on_gpu:
        printer.gap()
        printer.heading(HEADINGS["gpu"])
        for number, (row, title) in enumerate(zip(on_gpu, titles(on_gpu[:5]), strict=False)):
            if number < in_full:
                printer.item(title, [row["evidence"], row["advice"]])
            else:
                printer.item(_cut(f"{title} {shapes(row['input_dims'])}", PAGE_WIDTH), [])
    if on_host:
        printer.gap()
        printer.heading(HEADINGS["host"])
        for row, title in zip(on_host, titles(on_host[:_MOST_OF_EACH]), strict=False):
            printer.item(title, [row["advice"]])
    if not found.opportunities and found.window_ns and not found.speed_of_light:
        printer.gap()
        printer.paragraphs(["No gains found in what this capture records."])


def _cut_middle(text: str, width: int, tail: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else f"{_cut(text, width - tail)}{text[-tail:]}"


def _cut(text: str, width: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else f"{text[: width - 1]}…"
