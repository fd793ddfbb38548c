"""Rows of `info_agent`, as AMD's converter needs them.

It finds a device by `absolute_index`, names its tracks from the JSON, and fails if that lacks a
field. So what the capture did not record is written as 0, and listed for roclake's reader.
"""

from contextlib import suppress

import orjson

from roclake.export.rocpd.output import Row
from roclake.formats.rocpd import host

_TYPE_NUMBERS = {"CPU": 1, "GPU": 2}
_NUMBERS = """
    size cpu_cores_count simd_count mem_banks_count caches_count io_links_count cpu_core_id_base
    simd_id_base max_waves_per_simd lds_size_in_kb gds_size_in_kb num_gws array_count
    num_shader_banks simd_arrays_per_engine cu_per_simd_array simd_per_cu max_slots_scratch_cu
    gfx_target_version vendor_id device_id domain drm_render_minor num_sdma_engines
    num_sdma_xgmi_engines num_sdma_queues_per_engine num_cp_queues max_engine_clk_ccompute
    cu_per_engine max_waves_per_cu family_id workgroup_max_size grid_max_size local_mem_size
    hive_id gpu_id"""
_OBJECTS = {
    "sdma_fw_version": "uCodeSDMA uCodeRes uCodeCompute",
    "fw_version": "uCode Major Minor Stepping",
    "capability": """
        HotPluggable HSAMMUPresent SharedWithGraphics QueueSizePowerOfTwo QueueSize32bit
        QueueIdleEvent VALimit WatchPointsSupported WatchPointsTotalBits DoorbellType
        AQLQueueDoubleMap DebugTrapSupported WaveLaunchTrapOverrideSupported WaveLaunchModeSupported
        PreciseMemoryOperationsSupported DEPRECATED_SRAM_EDCSupport Mem_EDCSupport RASEventNotify
        ASICRevision SRAM_EDCSupport SVMAPISupported CoherentHostAccess DebugSupportedFirmware
        PreciseALUOperationsSupported PerQueueResetSupported""",
    "workgroup_max_dim": "x y z",
    "grid_max_dim": "x y z",
    "runtime_visibility": "hsa hip rccl rocdecode",
}
_UUID_BYTES = 16


def agent_row(agent: Row, absolute_index: int) -> Row:
    """`agent` has any of the columns of `agents`."""
    kind, product = agent.get("type"), agent.get("product")
    name = agent.get("arch") if kind == "GPU" else product
    recorded = {key: agent.get(column) for column, key in host.AGENT_PROPERTIES.items()}
    filled = ("node_id", "arch", *host.AGENT_PROPERTIES)
    row = {
        "type": kind,
        "absolute_index": absolute_index,
        "logical_index": agent["agent"],
        "type_index": agent.get("type_index"),
        "name": name or kind or "unknown",
        "vendor_name": agent.get("vendor"),
        **dict.fromkeys(("product_name", "user_name", "generic_name"), product),
    }
    properties = {
        host.UNRECORDED: [column for column in filled if agent.get(column) is None],
        "id": {"handle": absolute_index},
        "type": _TYPE_NUMBERS.get(kind or "", 0),
        **dict.fromkeys(_NUMBERS.split(), 0),
        **{key: dict.fromkeys(members.split(), 0) for key, members in _OBJECTS.items()},
        **{key: value or 0 for key, value in recorded.items()},
        **{
            key: row.get(key) or "" for key in ("name", "vendor_name", "product_name", "model_name")
        },
        "node_id": absolute_index,
        "logical_node_id": agent["agent"],
        "logical_node_type_id": agent.get("type_index") or 0,
        "gpu_index": (agent.get("type_index") or 0) if kind == "GPU" else -1,
        **_uuid(agent.get("uuid")),
        **{key: [] for key in ("mem_banks", "caches", "io_links")},
    }
    return row | {"extdata": orjson.dumps(properties).decode()}


def _uuid(text: str | None) -> Row:
    """rocpd holds bytes, so a uuid in any other form is kept beside them."""
    octets, other = bytes(_UUID_BYTES), text
    with suppress(ValueError):
        if len(parsed := bytes.fromhex(text or "")) == _UUID_BYTES and parsed.hex() == text:
            octets, other = parsed, None
    uuid = {"uuid": {"bytes": {f"value{n}": value for n, value in enumerate(octets)}}}
    return uuid | ({host.UUID_TEXT: other} if other else {})
