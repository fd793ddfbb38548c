"""Assembles the `roclake` command."""

import sys
from collections.abc import Iterable, Iterator
from copy import copy
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from roclake.cli.terminal import explains_errors
from roclake.support import startup
from roclake.support.errors import UsageError

# The modules that hold commands, in the order of `--help`.
_MODULES = (
    "ingest",
    "nightly",
    "demo",
    "query",
    "warehouse",
    "regressions",
    "opportunities",
    "report",
    "counters",
    "traces",
    "waves",
    "archive",
    "doctor",
    "upkeep",
    "relabel",
    "stored_settings",
)


class NoRepeatedOptions(TyperGroup):
    """Rejects an option that is given two values, where the parser would keep only the last.

    As the root group, it covers every command.
    """

    # Typer's context and command classes are private, hence `Any`.
    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        resolved = _, command, rest = super().resolve_command(ctx, args)
        while isinstance(command, TyperGroup) and rest:
            command, rest = command.commands.get(rest[0]), rest[1:]
        if isinstance(command, TyperCommand):
            _refuse_repeats(command, rest)
        return resolved


@explains_errors
def _refuse_repeats(command: TyperCommand, args: list[str]) -> None:
    for option, values in _values_by_option(command, args):
        if not option.multiple:
            _require_one(option.opts[0], values)
        elif "=" in (option.metavar or ""):  # such as --label K=V, which repeats with other keys
            pairs = [value.split("=", 1) for value in values if "=" in value]
            for key, _ in pairs:
                _require_one(f"{option.opts[0]} {key}", [v for k, v in pairs if k == key])


def _values_by_option(
    command: TyperCommand, args: list[str]
) -> list[tuple[TyperOption, list[str]]]:
    """Parse as if every option could repeat. Other mistakes are left to the real parse."""
    options = [p for p in command.params if isinstance(p, TyperOption) and not p.is_flag]
    repeating = list(map(copy, options))
    for option in repeating:
        option.multiple = True
    probe = copy(command)
    probe.params = [*(p for p in command.params if p not in options), *repeating]
    parser = probe.make_parser(typer.Context(probe, resilient_parsing=True))
    given, _, _ = parser.parse_args(list(args))
    return [(option, given[option.name]) for option in options if option.name in given]


def _require_one(name: str, values: list[str]) -> None:
    first, *others = dict.fromkeys(values)
    if others:
        cause = f"it takes one value, and was given {first!r} and {others[0]!r}"
        remedy = "Join the conditions with AND or OR" if name == "--where" else "Give it once"
        raise UsageError(name, cause, remedy)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"roclake {version('roclake')}")
        raise typer.Exit


def roclake(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Turn GPU profiler captures into one Parquet lake. Find what got slower, and what to optimize.

    Exit status: 0 done, 1 failed, 2 wrong usage, 3 done but something needs attention.
    """
    startup.import_arrow_without_pandas()


def _parts() -> Iterator[typer.Typer]:
    return (import_module(f"roclake.cli.{name}").app for name in _MODULES)


def _assemble(parts: Iterable[typer.Typer]) -> typer.Typer:
    root = typer.Typer(
        name="roclake",
        cls=NoRepeatedOptions,
        callback=roclake,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode="markdown",
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for part in parts:
        root.add_typer(part)
    return root


def _parts_for(command: str) -> Iterable[typer.Typer]:
    """Only the part with that command, since parsers take time to build. Otherwise all."""
    for part in _parts():
        if any(
            one.callback and one.callback.__name__ == command for one in part.registered_commands
        ):
            return [part]
    return _parts()


def __getattr__(name: str) -> typer.Typer:
    """`app` has every command."""
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _assemble(_parts())


def main() -> None:
    _assemble(_parts_for(sys.argv[1] if sys.argv[1:] else ""))()
