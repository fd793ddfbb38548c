"""Splits exposed communication into waiting for a straggler, slow transfers and the rest."""

from collections import defaultdict
from collections.abc import Iterator

from roclake.analysis.opportunities.gain import Gain, Row
from roclake.analysis.opportunities.run_parts import RunParts
from roclake.support.display import duration, plural, size
from roclake.support.operator_display import rate, share

SLOW_COLLECTIVE = 0.8
_SLOW_RANK = 1.05
_OVERLAP_ADVICE = {
    "all_reduce": "Overlap it with compute, as with smaller DDP buckets, or reduce fewer bytes.",
    "all_gather": "Prefetch it during compute, as FSDP's forward_prefetch does, or shard less.",
}


def communication_gains(run: RunParts) -> Iterator[Gain]:
    parts = run.of("communication")
    exposed = sum(part["time_ns"] for part in parts)
    waited = 0.0
    if run.straggler and exposed:
        late = run.straggler
        # The wait is known for the whole capture, so take its share of the exposed time.
        waited = min(late["wait_ns"] / max(late["communication_ns"] or 0, exposed), 1)
        yield _straggler(late, waited * exposed, run.ranks)
    rest: dict[str | None, list[tuple[float, Row]]] = defaultdict(list)
    for part in parts:
        left = part["time_ns"] * (1 - waited)
        usual = part.get("usual_bytes_per_s")
        if usual and (ratio := part["bus_bytes_per_s"] / usual) < SLOW_COLLECTIVE:
            saved = min(part["count"] * part["latency_ns"] * (1 - ratio), left)
            left -= saved
            yield _slow_collective(part, saved)
        rest[part["name"]].append((left, part))
    alone = run.ranks == 1 or run.ranks < (run.captures[0].world_size or 0)
    caveat = "That may include waiting for ranks that have no capture. " if alone else ""
    for name, own in rest.items():
        calls = round(sum(part["count"] for _, part in own) / run.ranks)
        time_ns = sum(part["time_ns"] for _, part in own) / run.ranks
        left = sum(left for left, _ in own)
        which = (
            "all of it" if left >= 0.99 * time_ns * run.ranks else "what other gains leave of it"
        )
        yield Gain(
            "exposed_communication",
            name or "communication kernels",
            left,
            f"No compute ran during {duration(time_ns)} of {plural(calls, 'call')}. "
            f"{caveat}Estimate: {which} is overlapped.",
            _OVERLAP_ADVICE.get(
                name or "", "Launch it asynchronously, so that compute overlaps it."
            ),
            own[0][1],
        )


def _straggler(late: Row, gain_ns: float, ranks: int) -> Gain:
    who = "One rank" if late["rank"] is None else f"Rank {late['rank']}"
    where = f" on {late['host']}" if late["host"] else ""
    wait = duration(late["wait_ns"] / max(ranks - 1, 1))
    evidence = f"The other ranks each waited {wait} for it{where}."
    advice = "Look at that rank's host: its data loading, CPU affinity and other processes."
    if (late["compute_ratio"] or 0) >= _SLOW_RANK:
        evidence += f" It computes {share(late['compute_ratio'] - 1)} longer than the median rank."
        advice = "Check that GPU's clocks and temperature, and balance the work between ranks."
    return Gain("straggler", who.lower(), gain_ns, evidence, advice, late)


def _slow_collective(part: Row, gain_ns: float) -> Gain:
    return Gain(
        "slow_collective",
        part["name"],
        gain_ns,
        f"{size(part['bytes'])} over {part['group_size']} ranks at "
        f"{rate(part['bus_bytes_per_s'], 'B')} of bus bandwidth; the median of "
        f"{plural(part['other_runs'], 'other run')} is {rate(part['usual_bytes_per_s'], 'B')}. "
        "Observed.",
        "Test these hosts' links with rccl-tests, and compare the NCCL_* settings.",
        part,
    )
