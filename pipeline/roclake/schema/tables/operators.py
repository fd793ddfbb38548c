"""Views of the GPU time of framework operators.

They cover kernels, copies and memsets with valid times, but no communication, overrun or leftover.
"""

from roclake.schema.tables.rollups import CATEGORY, KERNEL
from roclake.schema.tables.table import BOOL, FLOAT, INT, NAME, Column, Role, Table

_OPERATOR = (
    Column("name", NAME, "The operator; NULL for the GPU time that found none."),
    CATEGORY,
    Column("input_dims", NAME, "Its inputs' shapes, as JSON; NULL if not recorded."),
    Column("input_types", NAME, "Their types, as JSON."),
)

OPERATOR_TIME = Table(
    "operator_time",
    Role.ROLLUP,
    "One row per capture, operator, input shapes and types, over all its calls. "
    "See [Operators](operators.md).",
    (
        *_OPERATOR,
        Column("input_strides", NAME, "Their strides, as JSON; NULL if the calls differ."),
        Column("calls", INT, "Calls that launched GPU work, themselves or through descendants."),
        Column("direct_ns", INT, "GPU time that it launched itself."),
        Column("total_ns", INT, "The same with its descendants'."),
        Column("median_ns", FLOAT, "The median of one call's total."),
        Column(
            "step_share", FLOAT, "The part of `total_ns` launched in steps; 1 if there are none."
        ),
        Column("formula", NAME, "The cost formula; NULL if none applies."),
        Column("compute_type", NAME, "The type whose peak applies, such as `bf16`."),
        Column("modelled_calls", INT, "The calls that the formula covers; usually all."),
        Column("modelled_ns", INT, "Their GPU time, with descendants. No two rows share any."),
        Column("flops", FLOAT, "Their floating-point operations."),
        Column("bytes", FLOAT, "The bytes that they move, each tensor once."),
        Column("roofline_ns", FLOAT, "The least time for that work, at datasheet peaks."),
        Column("achievable_ns", FLOAT, "The same at achievable peaks."),
        Column("bound", NAME, "`compute` or `memory`: the larger term of `roofline_ns`."),
        Column("beats_roofline", BOOL, "`modelled_ns` is below `roofline_ns`."),
        Column("peak_source", NAME, "Where the peaks come from."),
    ),
)

OPERATOR_KERNELS = Table(
    "operator_kernels",
    Role.ROLLUP,
    "One row per capture, kind of step, row of `operator_time` and kernel that it launched itself. "
    "Copies and memsets are named `[copy]` and `[memset]`.",
    (
        Column("step_kind", NAME, "As in `step_kinds`; NULL outside steps."),
        *_OPERATOR,
        KERNEL,
        Column("calls", INT, "The operator's calls that launched work there, whichever kernel."),
        Column("launches", INT, "Launches of this kernel."),
        Column("total_ns", INT, "Their summed duration."),
        Column("steady_calls", INT, "Those of `calls` in steps after warm-up, or all if no steps."),
        Column("steady_ns", INT, "Their part of `total_ns`. Series are built on these two."),
    ),
)

OPERATOR_CHILDREN = Table(
    "operator_children",
    Role.ROLLUP,
    "The steady work of `operator_kernels` under each operator that has shapes and whose "
    "descendants launch work. What it launched itself has itself as the child.",
    (
        Column("step_kind", NAME, "As in `operator_kernels`."),
        Column("name", NAME, "The enclosing operator."),
        *_OPERATOR[2:],
        Column("calls", INT, "Its calls, whichever child."),
        Column("child_name", NAME, "The operator that launched the kernel."),
        Column("child_dims", NAME, "Its `input_dims`."),
        Column("child_types", NAME, "Its `input_types`."),
        KERNEL,
        Column("total_ns", INT, "The launches' summed duration."),
    ),
)

OPERATOR_COVERAGE = Table(
    "operator_coverage",
    Role.ROLLUP,
    "One row per capture: how much of its GPU time operators explain.",
    (
        Column("gpu_ns", INT, "Summed kernels, copies and memsets, without communication."),
        Column("operator_share", FLOAT, "The fraction that found an operator."),
        Column("shape_share", FLOAT, "The fraction whose operator has shapes."),
        Column("modelled_share", FLOAT, "The fraction that has a roofline."),
        Column("advice", NAME, "How to raise them; NULL if nothing is missing."),
    ),
)

TABLES = (OPERATOR_TIME, OPERATOR_KERNELS, OPERATOR_CHILDREN, OPERATOR_COVERAGE)
