"""A vLLM server of one transformer layer, whose requests differ from night to night."""

from collections.abc import Iterator
from random import Random

from roclake.demo import fleet
from roclake.demo.kineto import TorchProcess
from roclake.demo.operators import HEAD_SIZE, elementwise, mm, paged_attention, rms_norm

_WIDTH, _INNER, _HEADS, _KV_HEADS = 8192, 28672, 64, 8
_SCHEDULER_NS = 150_000


def traces(job: fleet.TorchJob, night: int) -> Iterator[tuple[str, str]]:
    """New requests are prefilled, and then decoded in a batch with those that came before."""
    random = Random(f"{job.name} {night}")
    server = TorchProcess(random, job.hosts[night % len(job.hosts)])
    slowdown = fleet.SLOW_DECODE_RATIO if night >= fleet.SLOW_DECODE_SINCE else 1
    usual_prompt = random.randint(500, 1500)
    for batch in random.choices(fleet.DECODE_BATCHES, k=random.randint(4, 6)):
        keys = [random.randint(usual_prompt // 2, usual_prompt * 3 // 2) for _ in range(batch)]
        prompts = keys[: random.randint(1, 3)]
        name = (
            f"execute_{sum(prompts)}_context_{_work(prompts, prompts)}_generation_{_work([], [])}"
        )
        _step(server, name, prompts, prompts)
        for _ in range(random.randint(3, 5)):
            queries, keys = [1] * batch, [length + 1 for length in keys]
            name = f"execute_{batch}_context_{_work([], [])}_generation_{_work(queries, keys)}"
            _step(server, name, queries, keys, slowdown)
    yield "rank0.pt.trace.json", server.trace()


def _work(queries: list[int], keys: list[int]) -> str:
    """As vLLM annotates a phase: its requests, their new tokens (sq) and key lengths (sk)."""
    sqsq = sum(q * q for q in queries)
    sqsk = sum(q * k for q, k in zip(queries, keys, strict=True))
    return f"{len(queries)}(sq{sum(queries)}sk{sum(keys)}sqsq{sqsq}sqsk{sqsk})"


def _step(
    server: TorchProcess, name: str, queries: list[int], keys: list[int], slowdown: float = 1
) -> None:
    tokens = sum(queries)
    layer = (
        rms_norm(tokens, _WIDTH),
        mm(tokens, _WIDTH, (_HEADS + 2 * _KV_HEADS) * HEAD_SIZE),
        paged_attention(_HEADS, _KV_HEADS, queries, keys),
        mm(tokens, _WIDTH, _WIDTH),
        mm(tokens, _WIDTH, _INNER),
        elementwise("aten::silu", "SiluFunctor", (tokens, _INNER)),
        mm(tokens, _INNER, _WIDTH),
    )
    with server.range(name):
        for operator in layer:
            server.run(operator, slowdown)
    server.synchronize()  # to sample the next tokens
    server.cpu_ns += _SCHEDULER_NS
