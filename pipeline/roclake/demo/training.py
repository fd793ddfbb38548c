"""A PyTorch job that trains one transformer block with DistributedDataParallel."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from random import Random

from roclake.demo import fleet
from roclake.demo.kineto import TorchProcess, collective
from roclake.demo.operators import Operator, attention, elementwise, layer_norm, mm

_STEPS = range(5, 9)
_BATCH, _LENGTH, _HEADS, _WIDTH, _INNER = 4, 2048, 32, 4096, 16384
_TOKENS = _BATCH * _LENGTH
_MLP_WEIGHTS, _ATTENTION_WEIGHTS = 2 * _WIDTH * _INNER, 4 * _WIDTH * _WIDTH


def _linear_backward(inputs: int, outputs: int) -> tuple[Operator, Operator]:
    """The gradients of a layer's input and of its weight."""
    return mm(_TOKENS, outputs, inputs), mm(outputs, _TOKENS, inputs)


_RESIDUAL = elementwise("aten::add", "CUDAFunctor_add", *[(_TOKENS, _WIDTH)] * 2, "1")
_HIDDEN = (_TOKENS, _WIDTH)
_ROTARY = (  # written with plain operators, which could be fused
    elementwise("aten::mul", "MulFunctor", _HIDDEN, _HIDDEN),
    elementwise("aten::neg", "NegFunctor", _HIDDEN),
    elementwise("aten::mul", "MulFunctor", _HIDDEN, _HIDDEN),
    _RESIDUAL,
)
_LOGGING_NS = 900_000
_FORWARD = (
    layer_norm(_TOKENS, _WIDTH),
    mm(_TOKENS, _WIDTH, 3 * _WIDTH, bias=True),
    *_ROTARY,  # of the queries
    *_ROTARY,  # of the keys
    attention(_BATCH, _HEADS, _LENGTH),
    mm(_TOKENS, _WIDTH, _WIDTH, bias=True),
    _RESIDUAL,
    layer_norm(_TOKENS, _WIDTH),
    mm(_TOKENS, _WIDTH, _INNER),
    elementwise("aten::gelu", "GeluFunctor", (_TOKENS, _INNER), ""),
    mm(_TOKENS, _INNER, _WIDTH),
    _RESIDUAL,
)
_MLP_BACKWARD = (
    *_linear_backward(_INNER, _WIDTH),
    elementwise("aten::gelu_backward", "GeluBackwardFunctor", *[(_TOKENS, _INNER)] * 2, ""),
    *_linear_backward(_WIDTH, _INNER),
    layer_norm(_TOKENS, _WIDTH, backward=True),
)
_ATTENTION_BACKWARD = (
    *_linear_backward(_WIDTH, _WIDTH),
    attention(_BATCH, _HEADS, _LENGTH, backward=True),
    *_linear_backward(_WIDTH, 3 * _WIDTH),
    layer_norm(_TOKENS, _WIDTH, backward=True),
)
_UPDATE = tuple(
    elementwise("aten::add_", "CUDAFunctor_add", (weights,), (weights,), "-0.01")
    for weights in (_MLP_WEIGHTS, _ATTENTION_WEIGHTS)
)


def traces(job: fleet.TorchJob, night: int) -> Iterator[tuple[str, str]]:
    """The name and text of each rank's file."""
    ranks = [
        TorchProcess(Random(f"{job.name} {night} {rank}"), job.hosts[0], rank, job.ranks)
        for rank in range(job.ranks)
    ]
    for process in ranks:
        process.leave_over(_ATTENTION_BACKWARD[-(2 + night % 4) :])
    for step in _STEPS:
        with _in_range(ranks, f"ProfilerStep#{step}"):
            _step(ranks)
    with _in_range(ranks, f"ProfilerStep#{_STEPS.stop}"):
        pass  # The profiler opens one more step as it stops.
    for process in ranks:
        yield f"rank{process.rank}.pt.trace.json", process.trace()


def _step(ranks: Sequence[TorchProcess]) -> None:
    with _in_range(ranks, "DistributedDataParallel.forward"):
        collective(ranks, "broadcast", 2 * _WIDTH)
        _run(ranks, _FORWARD, after_collectives=True)
    for process in ranks:
        process.synchronize()  # to log the loss
        process.cpu_ns += _LOGGING_NS
        process.tid = process.pid + 97  # autograd's thread
    # The first bucket of gradients is reduced while the second is computed.
    _run(ranks, _MLP_BACKWARD)
    collective(ranks, "allreduce", _MLP_WEIGHTS)
    _run(ranks, _ATTENTION_BACKWARD)
    collective(ranks, "allreduce", _ATTENTION_WEIGHTS)
    for process in ranks:
        process.tid = process.pid
    with _in_range(ranks, "Optimizer.step#SGD.step"):
        _run(ranks, _UPDATE, after_collectives=True)
    for process in ranks:
        process.synchronize()


def _run(
    ranks: Sequence[TorchProcess], operators: Sequence[Operator], *, after_collectives: bool = False
) -> None:
    for process in ranks:
        if after_collectives:
            process.wait_for_collectives()
        for operator in operators:
            process.run(operator)


@contextmanager
def _in_range(ranks: Sequence[TorchProcess], name: str) -> Iterator[None]:
    with ExitStack() as stack:
        for process in ranks:
            stack.enter_context(process.range(name))
        yield
