"""What a fork server and its workers need in order to make the user's object."""

from __future__ import annotations

import linecache
import os
import pickle
import sys
import types
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import cloudpickle

from . import _arrays, _log
from ._pickling import Message, Pickler
from ._sealed import Layout, Sealed

# The slots that never hold a call. The last one's body has the weights that are for NumPy.
PLAN_SLOT, SET_UP_SLOT, WEIGHTS_SLOT = RESERVED_SLOTS = range(3)

MAIN = frozenset({"__main__", "__mp_main__"})


@dataclass
class Plan:
    """It names nothing of the user's, so that reading it imports nothing."""

    imports: list[str]
    script: tuple[str, str | None] | None
    """The file and package of a `__main__` that must be run again."""
    own_modules: frozenset[str]
    """Those that a worker cannot import."""
    loads_in_workers: bool
    ordinal: int
    device_weights: int
    host_weights: int
    argv: list[str]
    log_levels: dict[str, int]
    sources: dict[str, Any]


@dataclass
class Definition:
    plan: Plan
    message: Message
    layout: Layout


class _Findings:
    def __init__(self) -> None:
        self.layout = Layout()
        self.imports: dict[str, None] = {}
        self.own_modules = set(MAIN)

    def note(self, name: object) -> None:
        if not isinstance(name, str) or name in self.own_modules:
            return
        spec = getattr(sys.modules.get(name), "__spec__", None)
        if getattr(spec, "_initializing", False):  # importing it would supervise another object
            cloudpickle.register_pickle_by_value(sys.modules[name])
            self.own_modules.add(name)
        elif spec:
            self.imports[name] = None


class _DefinitionPickler(Pickler):
    def __init__(self, findings: _Findings, by_name: Collection[str], seals: bool) -> None:
        super().__init__(by_name, keep_on_card=True)
        self._findings, self._seals = findings, seals

    def reduce_array(self, array: Any, library: _arrays.Library) -> _arrays.Reduced:
        self._findings.note(library)
        if self._seals:
            return self._findings.layout.reduce(array, library)
        return super().reduce_array(array, library)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Sealed):
            inner = _DefinitionPickler(self._findings, self._by_name, seals=True)
            return pickle.loads, (inner.message(value.value)[0],)
        if isinstance(value, types.ModuleType):
            self._findings.note(value.__name__)
        elif isinstance(value, type | types.FunctionType):
            self._findings.note(value.__module__)
        return super().reducer_override(value)


def _pickle(construction: object, by_name: Collection[str]) -> tuple[_Findings, Message]:
    findings = _Findings()
    return findings, _DefinitionPickler(findings, by_name, seals=False).message(construction)


def define(construction: object, imports: Iterable[str], ordinal: int) -> Definition:
    """A script's classes go by value. If they cannot, as with a Triton kernel, it is run again."""
    main, script = sys.modules["__main__"], None
    try:
        findings, message = _pickle(construction, ())
    except Exception as error:
        if not os.path.isfile(file := getattr(main, "__file__", "")):
            error.add_note("If the class uses that, put it in a module, which workers can import.")
            raise
        script = file, main.__package__
        findings, message = _pickle(construction, MAIN)
    plan = Plan(
        imports=[*imports, *findings.imports],
        script=script,
        own_modules=frozenset(findings.own_modules),
        loads_in_workers=False,
        ordinal=ordinal,
        device_weights=findings.layout.device.size,
        host_weights=findings.layout.host.size,
        argv=sys.argv,
        log_levels=_log.levels(),
        sources=_sources_without_files(),
    )
    return Definition(plan, message, findings.layout)


def _sources_without_files() -> dict[str, Any]:
    """A notebook's cells, for tracebacks."""
    entries: dict[str, Any] = dict(linecache.cache)
    return {name: entry for name, entry in entries.items() if len(entry) > 1 and entry[1] is None}
