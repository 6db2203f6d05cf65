"""Owners of the library's handles: contexts, cached data and plans."""

from __future__ import annotations

import ctypes
import functools
import weakref
from typing import Any, Callable, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _abi
from ._abi import c_string, check, library

Value = TypeVar("Value")


def _own(owner: object, create: Callable[..., int], destroy: Any, *arguments: object) -> int:
    """Makes a handle that ends with `owner`."""
    handle = ctypes.c_void_p()
    check(create(*arguments, ctypes.byref(handle)))
    # At exit, a daemon thread may still be in a call.
    weakref.finalize(owner, destroy, handle.value).atexit = False
    return handle.value or 0


def apply_settings(context: int, settings: dict[str, object]) -> None:
    for key, value in settings.items():
        text = str(int(value) if isinstance(value, bool) else value)
        check(library.ofg_context_set(context, c_string(key, "a key"), c_string(text, key)))


class Context:
    """Settings and a data cache, such as `Context(backend="cpu", threads=2)`.

    The keys are those of ofg_context_set, and the OFFGRAD_ variables give their defaults.
    """

    def __init__(self, **settings: object) -> None:
        self._settings = settings
        self.handle = _own(self, library.ofg_context_create, library.ofg_context_destroy)
        apply_settings(self.handle, settings)

    def counter(self, name: str) -> int:
        """One of the counters that offgrad/context.h lists, such as "evaluations"."""
        value = ctypes.c_int64()
        check(library.ofg_context_counter(self.handle, c_string(name, "name"), ctypes.byref(value)))
        return value.value

    def describe(self) -> str:
        """Which devices work, and why the rest do not. This starts CUDA."""
        report = ctypes.create_string_buffer(8192)
        status = library.ofg_context_describe(self.handle, report, len(report))
        if not report.value:
            check(status)
        return report.value.decode(errors="replace")

    def _new_plan(self, create: Callable[..., int], spec: Any, owner: object) -> Plan:
        """`owner` holds the data that `spec` points to."""
        return Plan(self, create, spec)

    def __reduce__(self) -> tuple[Any, ...]:
        if default_context.cache_info().currsize and self is default_context():
            return default_context, ()
        return functools.partial(Context, **self._settings), ()


@functools.cache
def default_context() -> Context:
    """The context of objects that are given none. It reads the environment at its first use."""
    return Context()


def context_or_default(context: Context | None) -> Context:
    if context is not None and not isinstance(context, Context):
        raise _abi.Error(f"context must be an offgrad.Context, but is {context!r:.60}")
    return context or default_context()


class Data:
    """The cache's copy of a C-contiguous array, whose first `item_axes` axes count items."""

    def __init__(self, context: Context, array: NDArray[Any], item_axes: int = 0) -> None:
        self._context, self._item_axes, self._dtype = context, item_axes, array.dtype
        self.shape = array.shape
        count, size = int(np.prod(self.shape[:item_axes])), int(np.prod(self.shape[item_axes:]))
        kind = _abi.INT32 if array.dtype == np.int32 else _abi.FLOAT64
        view = ctypes.byref(_abi.Array(array.ctypes.data, kind, 0, size, count, 1, size))
        self.handle = _own(
            self, library.ofg_data_put, library.ofg_data_release, context.handle, 0, view
        )

    def __reduce__(self) -> tuple[Any, ...]:
        array = np.empty(self.shape, self._dtype)
        if array.size:
            ctypes.memmove(array.ctypes.data, library.ofg_data_view(self.handle).data, array.nbytes)
        return Data, (self._context, array, self._item_axes)


def handle_of(data: Data | None) -> int | None:
    return data.handle if data else None


class Plan:
    """An ofg_plan. `handle` is its address, which is valid for as long as this object lives."""

    def __init__(self, context: Context, create: Callable[..., int], spec: Any) -> None:
        if isinstance(spec, ctypes.Structure):
            spec.struct_size = ctypes.sizeof(spec)
            spec = ctypes.byref(spec)
        self.handle = _own(self, create, library.ofg_plan_destroy, context.handle, spec)
        self._handles: Any = (self.handle, context.handle)

    @property
    def backend(self) -> str:
        """Where it runs for the calling thread: "cpu" or "cuda:N"."""
        return str(library.ofg_plan_backend(self.handle).decode())

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a Plan belongs to one process; pickle the object that made it")


class Recent(dict[Any, Value], Generic[Value]):
    """The last few things made, by key. It pickles as empty, so a new process makes its own."""

    CAPACITY = 8

    def keep(self, key: object, value: Value) -> Value:
        for old in list(self)[: 1 - self.CAPACITY]:
            self.pop(old, None)
        self[key] = value
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return Recent, ()
