"""The invented fleet: its workloads, its hosts, and what happens to them in 30 nights."""

from dataclasses import dataclass

NIGHTS = 30
SLOW_HOST, SLOW_HOST_SINCE, SLOW_HOST_RATIO = "gpu-node-03", 23, 1.14
SLOW_DECODE_SINCE, SLOW_DECODE_RATIO, DECODE_BATCHES = 24, 1.10, (8, 16, 32)
TRAINING_HOSTS = tuple(f"gpu-node-{number:02}" for number in range(1, 6))
SERVING_HOSTS = tuple(f"gpu-node-{number:02}" for number in range(6, 9))


@dataclass(frozen=True)
class Kernel:
    name: str
    duration_us: float
    calls: int = 1
    """In each step."""
    workgroups: int = 304
    vgprs: int = 64
    lds_bytes: int = 0


@dataclass(frozen=True)
class SpeedChange:
    """A commit that changes one kernel's speed, for some nights counted from 0."""

    kernel: Kernel
    ratio: float
    nights: range
    vgprs: int | None = None
    scratch_bytes: int = 0


@dataclass(frozen=True)
class Workload:
    name: str
    owner: str
    command: str
    kernels: tuple[Kernel, ...]
    hosts: tuple[str, ...] = SERVING_HOSTS
    ranks: int = 1
    nights: range = range(NIGHTS)
    change: SpeedChange | None = None
    counted_on: range = range(0)
    """The nights on which its job also makes a pass that collects counters."""
    cut_short_on: int | None = None
    """The night on which its job is killed while the profiler writes."""


@dataclass(frozen=True)
class TorchJob:
    """A workload that the PyTorch profiler records. All its ranks share a host."""

    name: str
    owner: str
    hosts: tuple[str, ...]
    nights: range
    ranks: int = 1


def _gemm(tile: str, duration_us: float, calls: int) -> Kernel:
    name = (
        f"Cijk_Alik_Bljk_BBS_BH_Bias_HA_S_SAV_UserArgs_MT{tile}_MI16x16x1_SN_LDSB1_GRVWA8_GRVWB8"
        "_ISA942_MIWT4_8_PGR2_PLR1_SS1_SVW4_WS64_WG64_4_1"
    )
    return Kernel(name, duration_us, calls, 1216, vgprs=256, lds_bytes=65536)


def _torch(kernel: str, operation: str, duration_us: float, calls: int) -> Kernel:
    functor = f"at::native::{operation}<c10::BFloat16>, std::array<char*, 3ul>"
    return Kernel(f"void at::native::{kernel}<4, {functor}>(int, {functor})", duration_us, calls)


PAGED_ATTENTION = Kernel(
    "void paged_attention_decode_kernel<__hip_bfloat16, 16, 128, 256, true>(__hip_bfloat16 const*, "
    "__hip_bfloat16 const*, int const*, int const*, float, float*, __hip_bfloat16*)",
    *(412, 4, 2048, 96, 16384),
)
ALL_REDUCE = Kernel("ncclDevKernel_Generic(ncclDevComm*, unsigned long, ncclWork*)", 2600, 1, 64)
_ATTENTION = Kernel("attn_fwd", 1850, 2, 2432, 128, 32768)
_CONVOLUTION = Kernel("igemm_fwd_gtcx3_nhwc_bf16_bx0_ex1_bt256x128x32_wt32x32x8", 940, 4, 608, 128)
_GROUP_NORM = Kernel("void group_norm_nhwc_kernel<c10::Half, float>(long, float, float*)", 610, 3)
_RMS_NORM = Kernel("void rms_norm_kernel<c10::BFloat16>(c10::BFloat16*, float, int)", 38, 2)
_EMBEDDING = Kernel("void embedding_bag_sum_kernel<float, long>(float*, long const*)", 1320, 3)
_ADD = _torch("vectorized_elementwise_kernel", "AddFunctor", 46, 2)
_GELU = _torch("unrolled_elementwise_kernel", "GeluFunctor", 72, 2)

WORKLOADS = (
    Workload(
        "llm-decode",
        "inference",
        "python3 -m serve --batch-size 64",
        (_RMS_NORM, _gemm("128x64x128", 236, 4), PAGED_ATTENTION, _GELU, _ADD),
        change=SpeedChange(PAGED_ATTENTION, 1.23, range(21, NIGHTS), vgprs=168, scratch_bytes=112),
        counted_on=range(4, NIGHTS, 6),
    ),
    Workload(
        "llm-pretrain",
        "training",
        "python3 -m pretrain --sequence-length 8192",
        (_RMS_NORM, _gemm("256x256x64", 1480, 3), _ATTENTION, _ADD, ALL_REDUCE),
        TRAINING_HOSTS,
        ranks=4,
    ),
    Workload(
        "diffusion-sample",
        "inference",
        "python3 -m sample --resolution 1024",
        (_CONVOLUTION, _GROUP_NORM, _ATTENTION, _GELU),
        change=SpeedChange(_GROUP_NORM, 1.55, range(10, 16)),
    ),
    Workload(
        "recommender-train",
        "training",
        "python3 -m recommend --tables 26",
        (_EMBEDDING, _gemm("64x64x64", 520, 3), _ADD),
        change=SpeedChange(_EMBEDDING, 0.78, range(18, NIGHTS), vgprs=40),
    ),
    Workload(
        "vision-train",
        "training",
        "python3 -m classify --batch-size 256",
        (_CONVOLUTION, _gemm("128x128x64", 310, 1), _ADD),
        cut_short_on=NIGHTS - 1,
    ),
    Workload(
        "moe-prefill",
        "inference",
        "python3 -m serve --experts 8",
        (_RMS_NORM, Kernel("fused_moe_kernel", 2150, 2, 4864, 128), _ATTENTION),
        nights=range(NIGHTS - 3, NIGHTS),
    ),
)

GPU_HOURS = {
    "llm-decode": 9_000,
    "llm-pretrain": 20_000,
    "gpt-ddp-train": 12_000,
    "chat-serve": 6_000,
}
"""A month's use. The other workloads have no such label."""

TRAINING = TorchJob("gpt-ddp-train", "training", ("gpu-node-09",), range(22, NIGHTS), ranks=4)
SERVING = TorchJob("chat-serve", "inference", SERVING_HOSTS, range(10, NIGHTS))
