"""The columns of each kind of CSV file, over all versions and dialects."""

from dataclasses import dataclass

import pyarrow as pa

from roclake.formats.toolkit.csv import CLOCK, Header
from roclake.schema.tables.table import FLOAT, INT, NAME, UINT

Binding = dict[str, tuple[str, pa.DataType]]
"""For a CSV column, its name in the lake and its type."""


@dataclass(frozen=True, eq=False)
class CsvLayout:
    kind: str
    signature: tuple[str, ...]
    """The columns that identify this kind of file."""
    columns: Binding
    free_text: str | None = None
    """The column in which rocprofv3 may write unescaped quotes."""
    partial_signatures: tuple[tuple[str, ...], ...] = ()
    """Columns that identify it even if a required one was deleted."""

    @property
    def signatures(self) -> tuple[tuple[str, ...], ...]:
        return (self.signature, *self.partial_signatures)


_SPAN: Binding = {"Start_Timestamp": ("start_ns", CLOCK), "End_Timestamp": ("end_ns", CLOCK)}
_TRACED: Binding = {
    **_SPAN,
    "Correlation_Id": ("correlation_id", INT),
    "Process_Id": ("pid", INT),
    "Thread_Id": ("tid", INT),
}
_AGENT: Binding = {"Agent_Id": ("agent", NAME)}
_QUEUE: Binding = {"Queue_Id": ("queue", INT), "Stream_Id": ("stream", INT)}
_GRAPH: Binding = {"Graph_Exec_Id": ("graph_exec_id", INT), "Graph_Node_Id": ("graph_node_id", INT)}
_DISPATCH: Binding = {
    **_TRACED,
    **_AGENT,
    **_QUEUE,
    "Dispatch_Id": ("dispatch_id", INT),
    "Kernel_Id": ("kernel_id", INT),
    "Kernel_Name": ("kernel_name", NAME),
    "LDS_Block_Size": ("static_lds_bytes", INT),
    "Scratch_Size": ("scratch_bytes", INT),
    "VGPR_Count": ("vgpr_count", INT),
    "Accum_VGPR_Count": ("accum_vgpr_count", INT),
    "SGPR_Count": ("sgpr_count", INT),
}
_COUNTER: Binding = {"Counter_Name": ("counter_name", NAME), "Counter_Value": ("value", FLOAT)}
_COUNTER_SIGNATURE = ("Dispatch_Id", "Agent_Id", "Counter_Name", "Counter_Value")

STREAMED = CsvLayout(
    "streamed",
    (*_COUNTER_SIGNATURE, "Timestamp"),
    {
        **_AGENT,
        **_COUNTER,
        "Dispatch_Id": ("dispatch_id", INT),
        "Process_Id": ("pid", INT),
        "Timestamp": ("timestamp_ns", CLOCK),
    },
    "Kernel_Name",
)
COUNTERS = CsvLayout(
    "counters",
    (*_COUNTER_SIGNATURE, "Kernel_Name"),
    {
        **_DISPATCH,
        **_COUNTER,
        "Grid_Size": ("grid_size", INT),
        "Workgroup_Size": ("workgroup_size", INT),
    },
    "Kernel_Name",
    partial_signatures=(
        ("Agent_Id", "Queue_Id", "Counter_Name"),
        ("Agent_Id", "Queue_Id", "Counter_Value"),
    ),
)
KERNELS = CsvLayout(
    "kernels",
    ("Agent_Id", "Kernel_Name", *_SPAN),
    {
        **_DISPATCH,
        **_GRAPH,
        "Private_Segment_Size": ("scratch_bytes", INT),
        "Group_Segment_Size": ("lds_bytes", INT),
        **{f"Grid_Size_{axis.upper()}": (f"grid_{axis}", INT) for axis in "xyz"},
        **{f"Workgroup_Size_{axis.upper()}": (f"workgroup_{axis}", INT) for axis in "xyz"},
    },
    "Kernel_Name",
    partial_signatures=(("Kind", "Queue_Id", "Kernel_Id"),),
)
REGIONS = CsvLayout(
    "regions",
    ("Domain", "Function", "Thread_Id", *_SPAN),
    {**_TRACED, "Domain": ("category", NAME), "Function": ("name", NAME)},
    "Function",
    partial_signatures=(("Domain", "Process_Id", "Correlation_Id"),),
)
COPIES = CsvLayout(
    "copies",
    ("Direction", "Source_Agent_Id", *_SPAN),
    {
        **_TRACED,
        **_QUEUE,
        **_GRAPH,
        "Direction": ("direction", NAME),
        "Source_Agent_Id": ("src_agent", NAME),
        "Destination_Agent_Id": ("dst_agent", NAME),
        "Bytes": ("bytes", INT),
    },
)
HIP_EVENTS = CsvLayout(
    "hip_events",
    ("Operation", "Event_Handle", *_SPAN),
    {**_TRACED, **_AGENT, **_QUEUE, "Operation": ("name", NAME), "Event_Handle": ("handle", UINT)},
)
ALLOCATIONS = CsvLayout(
    "allocations",
    ("Kind", "Operation", "Agent_Id", *_SPAN),
    {
        **_TRACED,
        **_AGENT,
        **_QUEUE,
        "Operation": ("operation", NAME),
        "Allocation_Size": ("bytes", INT),
        "Address": ("address", UINT),
        "Starting_Address": ("address", UINT),
    },
)
GRAPH_LAUNCHES = CsvLayout(
    "graph_launches",
    ("Graph_Exec_Id", "Kernel_Dispatch_Count", *_SPAN),
    {
        **_TRACED,
        **_AGENT,
        "Graph_Exec_Id": ("graph_exec_id", INT),
        "Kernel_Dispatch_Count": ("dispatch_count", INT),
    },
)
PC_SAMPLES = CsvLayout(
    "pc_samples",
    ("Sample_Timestamp", "Exec_Mask", "Instruction"),
    {
        "Sample_Timestamp": ("timestamp_ns", CLOCK),
        "Exec_Mask": ("exec_mask", UINT),
        "Dispatch_Id": ("dispatch_id", INT),
        "Correlation_Id": ("correlation_id", INT),
        "Instruction": ("instruction", NAME),
        "Instruction_Comment": ("source", NAME),
        "Wave_Issued_Instruction": ("wave_issued", INT),
        "Instruction_Type": ("instruction_type", NAME),
        "Stall_Reason": ("stall_reason", NAME),
        "Wave_Count": ("wave_count", INT),
    },
    "Instruction_Comment",
)
AGENTS = CsvLayout(
    "agents",
    ("Node_Id", "Logical_Node_Id", "Agent_Type"),
    {
        "Logical_Node_Id": ("agent", INT),
        "Agent_Type": ("type", NAME),
        "Node_Id": ("node_id", INT),
        "Name": ("name", NAME),
        "Product_Name": ("product", NAME),
        "Vendor_Name": ("vendor", NAME),
        "Location_Id": ("location_id", INT),
        "Cu_Count": ("cu_count", INT),
        "Num_Xcc": ("xcc_count", INT),
        "Wave_Front_Size": ("wave_size", INT),
        "Max_Engine_Clk_Fcompute": ("gpu_clock_mhz", INT),
        "Max_Engine_Clk_Ccompute": ("cpu_clock_mhz", INT),
    },
)
STATS = CsvLayout(
    "stats",
    # The older rocprof's statistics stop at Percentage.
    ("Name", "Calls", "TotalDurationNs", "MinNs"),
    {"Name": ("name", NAME), "Calls": ("calls", INT), "TotalDurationNs": ("total_ns", INT)},
    "Name",
)

EVENT_LAYOUTS = (
    STREAMED,
    COUNTERS,
    KERNELS,
    REGIONS,
    COPIES,
    HIP_EVENTS,
    ALLOCATIONS,
    GRAPH_LAUNCHES,
    PC_SAMPLES,
)
LAYOUTS = {layout.kind: layout for layout in (*EVENT_LAYOUTS, AGENTS, STATS)}
"""If a header matches several layouts, the first wins."""


def layout_of(header: Header) -> CsvLayout:
    return next(each for each in LAYOUTS.values() if any(map(header.has, each.signatures)))


def guid_column(header: Header) -> str | None:
    """Only `rocpd convert` writes one. Its early versions name it `Pid` in counter files."""
    if "Guid" in header:
        return "Guid"
    return "Pid" if header.position("Pid") == 0 and "Process_Id" in header else None
