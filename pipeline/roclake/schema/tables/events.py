"""Views of what a process did. Times are nanoseconds on the capture's own clock.

Readers give what their format records. Ingestion fills `duration_ns`, `valid_time`, `overrun`,
`leftover`, `recorded_name`, what links work to `operators` and, from the three dimensions,
`grid_size` and `workgroup_size`.
"""

from roclake.schema.tables.table import BOOL, INT, NAME, TEXT, UINT, Column, Role, Table

SPAN = (
    Column("start_ns", INT, "Start, as recorded.", rising=True),
    Column("end_ns", INT, "End, as recorded.", rising=True),
    Column("duration_ns", INT, "End minus start; NULL unless `valid_time`."),
    Column("valid_time", BOOL, "False if a time is missing, zero, inverted or impossible."),
)
THREAD = (
    Column("pid", INT, "The OS's process id."),
    Column("tid", INT, "The OS's thread id."),
)
AGENT = Column("agent", INT, "The device; see `agents`.")
QUEUE = (
    Column("queue", INT, "Hardware queue."),
    Column("stream", INT, "HIP stream."),
)
CORRELATION = Column(
    "correlation_id", INT, "Shared by an API call and all that it launched.", rising=True
)
PARENT = Column("parent_id", INT, "`correlation_id` of the enclosing call or range.", rising=True)
EVENT_ID = Column(
    "event_id", INT, "Links `api_args`, `call_stacks` and `line_info` to a record.", rising=True
)
GRAPH = (
    Column("graph_exec_id", INT, "The executable graph that it belongs to."),
    Column("graph_node_id", INT, "Its node in that graph."),
)
LEFTOVER = Column(
    "leftover", BOOL, "It was queued before profiling began, and is in no summary.", default="false"
)
OPERATOR = Column(
    "operator_id", INT, "The innermost operator around its launch; see `operators`.", rising=True
)
CODE_PLACE = (
    Column("function", NAME, "Function name."),
    Column("file", NAME, "Source file."),
    Column("line", INT, "Source line."),
    Column("address_base", UINT, "Load address of the module."),
    Column("address_low", UINT, "Start of the address range."),
    Column("address_high", UINT, "End of the address range."),
)

AGENTS = Table(
    "agents",
    Role.EVENT,
    "One row per CPU or GPU of the host, used or not.",
    (
        Column("agent", INT, "The number that event rows use: rocprofv3's logical node id."),
        Column("type", NAME, "`CPU`, `GPU` or `NIC`."),
        Column("type_index", INT, "Its number within the type, as in GPU 0."),
        Column("node_id", INT, "The driver's node number."),
        Column("arch", NAME, "A GPU's architecture, such as `gfx942`."),
        Column("product", NAME, "Model name."),
        Column("vendor", NAME, "Vendor name."),
        Column("uuid", TEXT, "The device's own id."),
        Column("location_id", INT, "PCI location."),
        Column("cu_count", INT, "Compute units."),
        Column("xcc_count", INT, "Compute dies."),
        Column("wave_size", INT, "Work-items in a wave."),
        Column("max_clock_mhz", INT, "Peak engine clock."),
        Column("memory_bytes", INT, "Size of its memory."),
    ),
)

DISPATCHES = Table(
    "dispatches",
    Role.EVENT,
    "One row per kernel launch.",
    (
        Column("dispatch_id", INT, "Its number in the process.", rising=True),
        Column("kernel_name", NAME, "The kernel name, normalized across profilers."),
        AGENT,
        *SPAN,
        Column("overrun", BOOL, "It ends over 1 ms after a later launch on its queue starts."),
        CORRELATION,
        Column("grid_size", INT, "Work-items in the grid."),
        Column("workgroup_size", INT, "Work-items in a workgroup."),
        *(Column(f"grid_{a}", INT, f"Grid size along {a}, in work-items.") for a in "xyz"),
        *(Column(f"workgroup_{a}", INT, f"Workgroup size along {a}.") for a in "xyz"),
        *QUEUE,
        *THREAD,
        Column("lds_bytes", INT, "LDS per workgroup, with what the launch added."),
        Column("static_lds_bytes", INT, "The kernel's own LDS, without what the launch added."),
        Column("scratch_bytes", INT, "Scratch memory per work-item."),
        Column("static_scratch_bytes", INT, "The kernel's own scratch memory per work-item."),
        Column("vgpr_count", INT, "Vector registers."),
        Column("accum_vgpr_count", INT, "Accumulation registers."),
        Column("sgpr_count", INT, "Scalar registers."),
        Column("recorded_name", NAME, "The kernel's name as the profiler wrote it."),
        Column("mangled_name", NAME, "Its symbol."),
        Column("kernel_id", INT, "The profiler's number for the loaded kernel."),
        Column("code_object_id", INT, "See `code_objects`."),
        Column("region_name", NAME, "Marker text given by `--kernel-rename`."),
        *GRAPH,
        Column("collective", NAME, "The collective operation, such as `allreduce`."),
        Column("collective_group", NAME, "Its process group."),
        EVENT_ID,
        LEFTOVER,
        Column("collective_ranks", NAME, "The ranks of that group, as recorded: `[0, 1]`."),
        Column("collective_group_size", INT, "How many ranks that group has."),
        Column("collective_dtype", NAME, "The type of its elements, as recorded."),
        Column("collective_in_elements", INT, "Elements in this rank's input."),
        Column("collective_out_elements", INT, "Elements in this rank's output."),
        OPERATOR,
    ),
    identity=("start_ns", "end_ns", "kernel_name"),
)

API_CALLS = Table(
    "api_calls",
    Role.EVENT,
    "One row per host call. HSA calls nest inside HIP calls, so their times overlap.",
    (
        Column("name", NAME, "Function name."),
        Column("category", NAME, "The API, as the profiler names it."),
        *THREAD,
        *SPAN,
        CORRELATION,
        PARENT,
        Column("external_id", INT, "A framework's own correlation id."),
        EVENT_ID,
    ),
    identity=("start_ns", "end_ns", "name"),
)

API_ARGS = Table(
    "api_args",
    Role.DETAIL,
    "One row per argument of a call.",
    (
        EVENT_ID,
        Column("position", INT, "From 0."),
        Column("type", NAME, "C type."),
        Column("name", NAME, "Parameter name."),
        Column("value", NAME, "As the profiler printed it."),
    ),
)

MARKERS = Table(
    "markers",
    Role.EVENT,
    "One row per ROCTx range or mark.",
    (
        Column("name", NAME, "The marker's text."),
        Column("category", NAME, "As the profiler names it."),
        *THREAD,
        *SPAN,
        Column("instant", BOOL, "True for a mark, whose end is its start."),
        CORRELATION,
        PARENT,
        EVENT_ID,
    ),
    identity=("start_ns", "end_ns"),
)

MEMORY_COPIES = Table(
    "memory_copies",
    Role.EVENT,
    "One row per copy.",
    (
        Column("direction", NAME, "Such as `HOST_TO_DEVICE` or `DEVICE_TO_DEVICE`."),
        Column("bytes", INT, "Size; rocprofv3's CSV does not record it."),
        *SPAN,
        Column("src_agent", INT, "Device read."),
        Column("dst_agent", INT, "Device written."),
        Column("src_address", UINT, "Address read."),
        Column("dst_address", UINT, "Address written."),
        *QUEUE,
        *THREAD,
        CORRELATION,
        *GRAPH,
        EVENT_ID,
        LEFTOVER,
        OPERATOR,
    ),
    identity=("start_ns", "end_ns"),
)

MEMSETS = Table(
    "memsets",
    Role.EVENT,
    "One row per memset that the profiler recorded apart from kernels. It counts as compute.",
    (
        Column("bytes", INT, "Size, if known."),
        AGENT,
        *SPAN,
        *QUEUE,
        *THREAD,
        CORRELATION,
        LEFTOVER,
        OPERATOR,
    ),
)

MEMORY_ALLOCATIONS = Table(
    "memory_allocations",
    Role.EVENT,
    "One row per allocation or free, scratch memory included.",
    (
        Column("operation", NAME, "`ALLOC`, `FREE`, `REALLOC` or `RECLAIM`."),
        Column("level", NAME, "`REAL`, `VIRTUAL` or `SCRATCH`."),
        Column("bytes", INT, "Size, if known."),
        Column("address", UINT, "Start address."),
        AGENT,
        *SPAN,
        *QUEUE,
        *THREAD,
        CORRELATION,
        EVENT_ID,
    ),
    identity=("start_ns", "end_ns"),
)

GRAPH_LAUNCHES = Table(
    "graph_launches",
    Role.EVENT,
    "One row per graph launch that the profiler summarized. It is not a second call.",
    (
        GRAPH[0],
        Column("dispatch_count", INT, "Kernels that the launch ran, by the profiler's count."),
        AGENT,
        *SPAN,
        *THREAD,
        CORRELATION,
    ),
)

HIP_EVENTS = Table(
    "hip_events",
    Role.EVENT,
    "One row per completed HIP event record or wait.",
    (
        Column("name", NAME, "The operation."),
        Column("handle", UINT, "The event."),
        AGENT,
        *SPAN,
        *QUEUE,
        *THREAD,
        CORRELATION,
    ),
)

KFD_EVENTS = Table(
    "kfd_events",
    Role.EVENT,
    "One row per event of the GPU driver: a page fault or migration, an unmap or a queue eviction.",
    (
        Column("name", NAME, "The operation."),
        Column("category", NAME, "Its kind, such as `KFD_PAGE_FAULT`."),
        *THREAD,
        *SPAN,
        Column("instant", BOOL, "True for an event whose end is its start."),
        AGENT,
        Column("src_agent", INT, "Device that pages migrated from."),
        Column("dst_agent", INT, "Device that they migrated to."),
        Column("address", UINT, "The faulting address, or the start of the range."),
        Column("end_address", UINT, "End of the range."),
        Column("dropped", INT, "Events that the driver dropped."),
        EVENT_ID,
    ),
    identity=("start_ns", "end_ns"),
)

OPERATORS = Table(
    "operators",
    Role.EVENT,
    "One row per framework operator, such as PyTorch's `aten::mm`, or else per ROCTx range.",
    (
        Column("name", NAME, "Operator name."),
        *THREAD,
        *SPAN,
        Column("external_id", INT, "Matches `api_calls.external_id` of the calls that it made."),
        Column("operator_id", INT, "Its number in the capture.", rising=True),
        Column("parent_id", INT, "`operator_id` of the enclosing operator.", rising=True),
        Column("input_dims", NAME, "Each input's shape, as JSON: `[[8,64],[64,32]]`."),
        Column("input_types", NAME, "Each input's type, as JSON."),
        Column("input_strides", NAME, "Each input's strides, as JSON."),
        Column(
            "concrete_inputs",
            NAME,
            "Each scalar input's value, as JSON; for XLA, its opcode and results.",
        ),
        Column("module", NAME, "The HLO module, or the enclosing `nn.Module`s joined by `/`."),
        Column(
            "from_graph",
            BOOL,
            "It ran in a graph replay, and is timed as the replay's launch call.",
            default="false",
        ),
        Column("from_marker", BOOL, "It repeats a ROCTx range of `markers`.", default="false"),
    ),
)

MEMORY_EVENTS = Table(
    "memory_events",
    Role.EVENT,
    "One row per allocation or free by PyTorch's allocator. It needs `profile_memory=True`.",
    (
        Column("timestamp_ns", INT, "When it happened.", rising=True),
        *THREAD,
        Column("device_type", NAME, "`CPU` or `GPU`."),
        Column("device", INT, "PyTorch's number for the GPU, as in `cuda:0`."),
        Column("address", UINT, "Start address."),
        Column("bytes", INT, "Size; negative for a free."),
        Column("allocated_bytes", INT, "Bytes allocated on that device afterwards."),
        Column("reserved_bytes", INT, "Bytes that the allocator then held, cached ones included."),
    ),
)

CALL_STACKS = Table(
    "call_stacks",
    Role.DETAIL,
    "One row per stack frame of a record.",
    (EVENT_ID, Column("depth", INT, "0 is the innermost frame."), *CODE_PLACE),
)

LINE_INFO = Table(
    "line_info",
    Role.DETAIL,
    "One row per source location of a record.",
    (
        EVENT_ID,
        *CODE_PLACE,
        Column("source_file", NAME, "File of the source excerpt."),
        Column("source_line", INT, "First line of the excerpt."),
        Column("source_code", TEXT, "The excerpt."),
        Column("assembly", TEXT, "Its instructions, one a line."),
    ),
)

_LOADER_RECORD = Column("loader_record", TEXT, "The loader's full record, as JSON.")

CODE_OBJECTS = Table(
    "code_objects",
    Role.EVENT,
    "One row per loaded code object.",
    (
        Column("code_object_id", INT, "Its number in the process."),
        AGENT,
        Column("uri", TEXT, "Where it was loaded from."),
        Column("load_base", UINT, "Load address."),
        Column("load_size", UINT, "Loaded size."),
        Column("load_delta", INT, "Load address minus ELF address."),
        Column("storage_type", NAME, "`FILE` or `MEMORY`."),
        _LOADER_RECORD,
    ),
)

KERNEL_SYMBOLS = Table(
    "kernel_symbols",
    Role.DETAIL,
    "One row per loaded kernel, whether or not it ran. Only rocpd fills it.",
    (
        Column("kernel_id", INT, "As in `dispatches`. Each GPU's copy has its own."),
        Column("code_object_id", INT, "See `code_objects`."),
        Column("recorded_name", TEXT, "The kernel's name as the profiler wrote it."),
        Column("mangled_name", TEXT, "Its symbol."),
        Column("vgpr_count", INT, "Vector registers."),
        Column("accum_vgpr_count", INT, "Accumulation registers."),
        Column("sgpr_count", INT, "Scalar registers."),
        Column("static_lds_bytes", INT, "Its own LDS per workgroup."),
        Column("static_scratch_bytes", INT, "Its own scratch memory per work-item."),
        Column("argument_bytes", INT, "Size of its arguments."),
        Column("argument_alignment", INT, "Their alignment, in bytes."),
        Column("descriptor_address", UINT, "Where its kernel descriptor was loaded."),
        _LOADER_RECORD,
    ),
)

PROFILER_STATS = Table(
    "profiler_stats",
    Role.EVENT,
    "One row per line of rocprofv3's own `--stats` output: a second record for `coverage`.",
    (
        Column("kind", NAME, "The view that it counts, such as `dispatches`."),
        Column("name", NAME, "Kernel or function, as recorded; NULL for the kind's total."),
        Column("calls", INT, "Count."),
        Column("total_ns", INT, "Summed duration."),
    ),
)

TABLES = (
    AGENTS,
    DISPATCHES,
    API_CALLS,
    API_ARGS,
    MARKERS,
    MEMORY_COPIES,
    MEMSETS,
    MEMORY_ALLOCATIONS,
    GRAPH_LAUNCHES,
    HIP_EVENTS,
    KFD_EVENTS,
    OPERATORS,
    MEMORY_EVENTS,
    CALL_STACKS,
    LINE_INFO,
    CODE_OBJECTS,
    KERNEL_SYMBOLS,
    PROFILER_STATS,
)
