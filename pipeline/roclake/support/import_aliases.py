"""An import hook that gives modules a second name."""

import sys
from collections.abc import Collection, Mapping
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType


class AliasFinder(MetaPathFinder, Loader):
    """Resolves each old module name to the same module object as its new name."""

    def __init__(self, package: str, renamed: Mapping[str, str], folders: Collection[str]) -> None:
        """The longest prefix in `renamed` applies. `folders` are packages with no code."""
        self._package, self._renamed, self._folders = package, renamed, folders

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith(f"{self._package}.") or name.endswith(".__main__"):
            return None
        return ModuleSpec(name, self, is_package=name in self._folders)

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name in self._folders:
            return
        old = max((old for old in self._renamed if f"{name}.".startswith(f"{old}.")), key=len)
        try:
            # The import system returns what it then finds in sys.modules.
            sys.modules[name] = import_module(new := self._renamed[old] + name[len(old) :])
        except ModuleNotFoundError as error:
            if error.name != new:
                raise
            raise ModuleNotFoundError(f"No module named {name!r}", name=name) from None
