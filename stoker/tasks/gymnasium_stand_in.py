"""Lets a device load a task file whose simulator needs Gymnasium, which devices do not have.

A device never runs the simulator, but Python must get past its definition. So while the file is imported, `gymnasium`
is a stand-in whose names can be subclassed and called, and give nothing. A task that takes a real value from it, such
as a space's bounds, fails with an error that says so.
"""

import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType
from typing import NoReturn

PACKAGE = "gymnasium"


def resolve_without_simulator(name: str) -> object:
    """As `pkgutil.resolve_name`. The stand-in is used only if the import fails for lack of Gymnasium."""
    try:
        return resolve_name(name)
    except ModuleNotFoundError as error:
        if error.name != PACKAGE:
            raise
    importer = _Importer()
    sys.meta_path.insert(0, importer)
    try:
        return resolve_name(name)
    finally:
        sys.meta_path.remove(importer)
        for module in list(filter(_in_package, sys.modules)):
            del sys.modules[module]


def _in_package(module: str) -> bool:
    return module.partition(".")[0] == PACKAGE


def _refuse(*_: object) -> NoReturn:
    raise RuntimeError(f"{PACKAGE} is not installed, so only the task's simulator may use it, and not the task itself")


def _member(name: str) -> type:
    if name.startswith("__"):  # Python's own questions about a module or a class
        raise AttributeError(name)
    return _Name(name, (_Value,), {})


class _Name(type):
    """Such as `gymnasium.Env`, `gymnasium.Env[Array, Array]` or `gymnasium.spaces.Box`."""

    def __getattr__(cls, name: str) -> type:
        return _member(name)

    def __getitem__(cls, _: object) -> type:
        return cls


class _Value(metaclass=_Name):
    """Such as `Box(0, 1)`. It can be stored, but not read."""

    def __init__(self, *arguments: object, **options: object) -> None:
        pass

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        _refuse()

    __getitem__ = __bool__ = __float__ = _refuse


class _Module(ModuleType):
    def __getattr__(self, name: str) -> type:
        return _member(name)


class _Importer(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if _in_package(name) else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """There is no code to run."""
