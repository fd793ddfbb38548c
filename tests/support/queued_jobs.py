"""PyTorch traces whose host runs ahead of the GPU, as a real one does until it blocks."""

from contextlib import contextmanager

from tests.support.fleet import night_of
from tests.support.torch_jobs import RCCL, Trace

BF16 = "c10::BFloat16"
ELEMENTWISE = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::{}Functor<float> >(int)"
)


class Job(Trace):
    """Times are microseconds. A launch takes the host 5, and each stream runs its work in order."""

    def __init__(self, *args, model="AMD Instinct MI300X", **options):
        super().__init__(*args, **options)
        self.header["deviceProperties"][0]["name"] = model
        self.free, self._steps = {0: 0}, 0

    def launch(self, name, length, stream=0, not_before=0, category="kernel", **args):
        correlation = self.call()
        self.now += 5
        start = max(self.now, self.free.get(stream, 0), not_before)
        self.free[stream] = start + length
        self.event(
            category, name, start, length, device=0, stream=stream, correlation=correlation, **args
        )

    def operator(self, name, dims, kernel, length, dtype=BF16, strides=None):
        facts = {"Input Dims": dims, "Input type": [dtype] * len(dims)}
        facts["Input Strides"] = strides or [[*one[1:], 1] for one in dims]
        with self.span("cpu_op", name, **facts):
            self.launch(kernel, length)

    def mm(self, length, size=8192, **options):
        """At 8192 it is 1.0995 TFLOP: 841 at an MI300X's datasheet peak, and 1553 achievable."""
        self.operator("aten::mm", [[size, size]] * 2, "gemm_kernel", length, **options)

    def all_reduce(self, length, stream=0, elements=2**24, **options):
        facts = {"Collective name": "allreduce", "dtype": "Float", "Group size": 2}
        facts |= {"In msg nelems": elements, "Out msg nelems": elements}
        facts |= {"Process Group Name": "0", "Process Group Ranks": "[0, 1]"}
        self.launch(RCCL, length, stream, **options, **facts)

    def block(self, name="hipStreamSynchronize", at_least=1):
        length = max(max(self.free.values()) - self.now, at_least)
        self.call(name, length=length)
        self.now += length

    @contextmanager
    def step(self):
        self._steps += 1
        with self.range(f"ProfilerStep#{self._steps}"):
            yield

    def steps(self, count=4):
        for number in range(count):
            with self.step():
                yield number


def save(top, workload, *ranks, night=0, **labels):
    """Write one run, and return its folder."""
    folder = top / workload / f"night-{night}"
    for rank, job in enumerate(ranks):
        job.write(folder / f"rank{rank}.json")
    labels |= {"workload": workload, "run": f"night-{night}", "captured_at": night_of(night)}
    lines = (f'{name} = "{value}"' for name, value in labels.items())
    (folder / "roclake.toml").write_text("\n".join(["[labels]", *lines]))
    return folder
