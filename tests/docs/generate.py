"""Writes the pages of the manual that are made from the code: `make docs`."""

import ast
import enum
import inspect
import json
from itertools import pairwise

import typer.main
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from roclake.cli.app import app
from roclake.lake.engine import sql_type
from roclake.schema.tables import GROUPS
from roclake.settings import Settings
from roclake.settings.caps import VARIABLES
from tests.support.needs import ROOT

NOTICE = "<!-- Written by `make docs` from the code. -->"
EVERYWHERE = {"--lake", "--config"}
OUTPUT_FILES = (
    "## Output files",
    "One rule holds for every `--out`, and for the settings that stand in for it. Missing folders "
    "are created, and a folder keeps its other files. A refusal exits with 2 and changes nothing; "
    "a write that fails exits with 1.",
    "| In the way | Result |\n|---|---|\n"
    "| The same command's earlier timeline, dashboard, metrics file or demo | Rewritten. roclake "
    "knows these by their content, and also fills an empty file in place of a page. |\n"
    "| Any other file, an earlier export or ATT manifest included | Refused, unless you add "
    "`--force`. `archive` and `demo` have no `--force`, and an archive needs a new or empty "
    "place. |\n"
    "| A folder where a file goes or the reverse, or the lake's own files | Always refused. So "
    "are `-`, an empty path, and a URL for anything but an export or an archive. |",
)


def views():
    yield "# Views"
    yield (
        "Times are integer nanoseconds on the capture's own clock, or cycles where a name says so. "
        "Compare durations across captures, never instants. NULL means *not recorded*, and "
        "`evidence` says what each capture holds. A view that is marked *per capture* also has "
        "`capture_id`. Names that start with `_` are the catalog's own, and may change."
    )
    yield table(
        ("Group", "Views"),
        (
            (group, ", ".join(f"[`{view.name}`](#{view.name})" for view in members))
            for group, members in GROUPS.items()
        ),
    )
    for group, members in GROUPS.items():
        yield f"## {group}"
        for view in members:
            yield f"### {view.name}"
            yield "*Per capture.* " * view.stored + one_line(view.doc)
            rows = ((f"`{c.name}`", sql_type(c.type), c.doc) for c in view.own_columns)
            yield table(("Column", "Type", "Meaning"), rows)


def settings():
    yield "# Settings"
    yield (
        "A flag wins over the environment, that over the TOML file, and that over the default. "
        "`--config FILE` or `ROCLAKE_CONFIG` names the file, and [configs/](../configs) has "
        "examples. An unknown key in the file is an error."
    )
    yield (
        "In the environment, `lake` is `ROCLAKE_LAKE`, and `webhook_url` under `[report]` is "
        "`ROCLAKE_REPORT__WEBHOOK_URL`. Write lists and tables there as JSON. An unknown key of "
        "a section is an error. Any other "
        "`ROCLAKE_*` variable is ignored with a warning, except `ROCLAKE_DEBUG`, which shows "
        "tracebacks, and those that Kubernetes sets for a service, such as `ROCLAKE_SERVICE_HOST`."
    )
    yield from section(Settings, ())


def section(model, path):
    fields = {
        name: f.get_default(call_default_factory=True) for name, f in model.model_fields.items()
    }
    inner = {name: type(value) for name, value in fields.items() if isinstance(value, BaseModel)}
    yield f"## [{'.'.join(path)}]" if path else "## Top level"
    yield table(
        ("Key", "Default", "Meaning"),
        (
            (f"`{name}`", as_toml(fields[name]), meanings(model)[name] + also(path, name))
            for name in fields
            if name not in inner
        ),
    )
    for name, child in inner.items():
        yield from section(child, (*path, name))


def meanings(model):
    """The docstring under each field. Pydantic could collect them, but would at every start."""
    return {
        field.target.id: inspect.cleandoc(below.value.value)
        for base in reversed(model.__mro__[: model.__mro__.index(BaseModel)])
        for field, below in pairwise(ast.parse(inspect.getsource(base)).body[0].body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def also(path, name):
    return f" Or `{VARIABLES[name]}`." if path == ("caps",) and name in VARIABLES else ""


def as_toml(value):
    return "" if value in (None, (), [], {}) else f"`{json.dumps(to_jsonable_python(value))}`"


def commands():
    root = typer.main.get_command(app)
    yield "# Commands"
    yield inspect.cleandoc(root.help).partition("\n\n")[2]
    yield (
        "Every command takes `--lake PATH_OR_URL` (or `ROCLAKE_LAKE`; by default `./lake`) and "
        "`--config FILE`. Results go to stdout, and progress and errors to stderr. A capture id "
        "may be shortened to a unique prefix."
    )
    yield (
        "An option that is shown with `...` can be repeated. Giving any other two different "
        "values is wrong usage, and so is giving one key two values, as in "
        "`--label a=1 --label a=2`."
    )
    every = dict(leaves(root))
    yield table(
        ("Command", "Does"),
        (
            (f"[`{name}`](#{name.replace(' ', '-')})", inspect.cleandoc(c.help).split("\n\n")[0])
            for name, c in every.items()
        ),
    )
    yield from OUTPUT_FILES
    for name, command in every.items():
        shown = [p for p in command.params if not p.hidden and p.opts[0] not in EVERYWHERE]
        needed = [spelled(p) for p in shown if p.required or is_argument(p)]
        yield f"## {name}"
        yield f"    {' '.join(['roclake', name, *needed])}"
        yield inspect.cleandoc(command.help)
        if shown:
            rows = (
                (f"`{spelled(p)}`", (p.help or "") + choices_of(p) + default_of(p)) for p in shown
            )
            yield table(("Argument", "Meaning"), rows)


def leaves(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from leaves(command, (*path, name))
        elif not command.hidden:
            yield " ".join((*path, name)), command


def is_argument(parameter):
    return not parameter.opts[0].startswith("-")


def spelled(parameter):
    value = parameter.metavar or parameter.name.upper()
    if is_argument(parameter):
        return (value if parameter.required else f"[{value}]") + "..." * (parameter.nargs < 0)
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return names if parameter.is_flag else f"{names} {value}" + "..." * parameter.multiple


def choices_of(parameter):
    kind = parameter.type_descriptor.annotation
    if is_argument(parameter) or not isinstance(kind, enum.EnumType):
        return ""
    return f" One of {', '.join(f'`{choice.value}`' for choice in kind)}."


def default_of(parameter):
    default = getattr(parameter.default, "value", parameter.default)
    return "" if default in (None, False, "") else f" Default: `{default}`."


def table(header, rows):
    def line(cells):
        return "| " + " | ".join(one_line(cell).replace("|", "\\|") for cell in cells) + " |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def one_line(text):
    return " ".join(text.split())


def pages():
    return {
        ROOT / "docs" / f"{blocks.__name__}.md": "\n\n".join([NOTICE, *blocks()]) + "\n"
        for blocks in (views, settings, commands)
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
