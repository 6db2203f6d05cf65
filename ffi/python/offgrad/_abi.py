"""Loads the library that the package brings, and mirrors the structs that make plans."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, Structure, c_char_p, c_double, c_int32, c_int64, c_uint64, c_void_p
from pathlib import Path

from . import _native
from ._errors import FIRST_FATAL, Error, Rejected

PREFIX = Path(__file__).resolve().parent / "prefix"
FLOAT64, FLOAT32, INT32, INT64 = range(4)
SHARED, PER_MEMBER, PER_RECORD, PER_DOSE = range(4)
MAX_RANK = 4
DOSE_COLUMNS = ("time", "amt", "cmt", "rate", "evid", "ii", "addl", "ss", "before_records")


class Array(Structure):
    _fields_ = [
        ("data", c_void_p),
        ("type", c_int32),
        ("location", c_int32),
        *((name, c_int64) for name in ("size", "count", "stride", "item_stride")),
    ]


class Source(Structure):
    _fields_ = [("text", c_char_p), ("file_name", c_char_p), ("include_paths", POINTER(c_char_p))]


class Formal(Structure):
    _fields_ = [("name", c_char_p), ("type", c_int64), ("rank", c_int64), ("is_data", c_int64)]


class Signature(Structure):
    _fields_ = [("result", Formal), ("formals", POINTER(Formal)), ("formal_count", c_int64)]


class Argument(Structure):
    _fields_ = [("data", c_void_p), ("scope", c_int64), ("dims", c_int64 * MAX_RANK)]


class Function(Structure):
    _fields_ = [("name", c_char_p), ("arguments", POINTER(Argument)), ("argument_count", c_int64)]


class GPSpec(Structure):
    _fields_ = [
        ("struct_size", c_int64),
        ("source", Source),
        ("kernel", Function),
        ("x", c_void_p),
        ("counts", c_void_p),
        *((name, c_int64) for name in ("groups_before", "points_before", "method")),
        *((name, c_int64) for name in ("neighbours", "order")),
    ]


class Doses(Structure):
    _fields_ = [*((name, c_void_p) for name in ("counts", *DOSE_COLUMNS)), ("model", Function)]


class ODESpec(Structure):
    _fields_ = [
        ("struct_size", c_int64),
        ("source", Source),
        ("rhs", Function),
        ("observation_model", Function),
        ("observations", Argument),
        ("states", c_int64),
        ("members", c_int64),
        ("t0", c_void_p),
        ("ts", c_void_p),
        ("counts", c_void_p),
        ("rtol", c_double),
        ("atol", c_double),
        ("max_steps", c_int64),
        ("method", c_int64),
        ("precision", c_int64),
        ("mass", c_void_p),
        ("doses", Doses),
        ("initial_state", Function),
        ("outputs", c_void_p),
        ("state_atol", c_void_p),
        ("max_step", c_double),
        ("guard", Function),
        ("event", Function),
        ("accumulators", c_void_p),
        ("dose_dur", c_void_p),
    ]


class GLMSpec(Structure):
    _fields_ = [
        ("struct_size", c_int64),
        ("family", c_int64),
        ("x", c_void_p),
        ("y", c_void_p),
        ("trials", c_void_p),
    ]


class LaplaceSpec(Structure):
    _fields_ = [
        ("struct_size", c_int64),
        ("gp", c_void_p),
        ("family", c_int64),
        ("trials", c_void_p),
        ("source", Source),
        ("likelihood", Function),
        ("index", c_void_p),
        ("tolerance", c_double),
        ("max_steps", c_int64),
    ]


class TermSpec(Structure):
    _fields_ = [
        ("struct_size", c_int64),
        ("source", Source),
        ("function", Function),
        ("drops_constants", c_int64),
        ("only_if_faster", c_int64),
        ("is_for_values", c_int64),
        ("division", c_int64),
    ]


def _load() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(str(PREFIX / "lib/liboffgrad.so.0"))
    except OSError as error:
        remedy = (
            "Install OpenBLAS (on Debian or Ubuntu: apt install libopenblas0)"
            if "openblas" in str(error)
            else "Install SuiteSparse (on Debian or Ubuntu: apt install libsuitesparse-dev)"
            if "libklu" in str(error) or "libcamd" in str(error)
            else "Build the package on this machine, with pip install from its source"
        )
        raise ImportError(f"offgrad cannot load its library: {error}. {remedy}.") from None
    for name, result, *arguments in (
        ("version", c_char_p),
        ("last_error", c_char_p),
        ("context_create", c_int32, c_void_p),
        ("context_destroy", None, c_void_p),
        ("context_set", c_int32, c_void_p, c_char_p, c_char_p),
        ("context_counter", c_int32, c_void_p, c_char_p, c_void_p),
        ("context_describe", c_int32, c_void_p, c_char_p, c_int64),
        ("data_put", c_int32, c_void_p, c_uint64, c_void_p, c_void_p),
        ("data_view", Array, c_void_p),
        ("data_release", None, c_void_p),
        ("source_expand", c_int32, c_void_p, c_void_p),
        ("source_free", None, c_void_p),
        ("source_signature", c_int32, c_void_p, c_char_p, c_char_p, c_int64, c_void_p),
        ("signature_free", None, c_void_p),
        ("plan_backend", c_char_p, c_void_p),
        ("plan_destroy", None, c_void_p),
        ("gp_create", c_int32, c_void_p, c_void_p, c_void_p),
        ("gp_create_matrix", c_int32, c_void_p, c_int64, c_void_p),
        ("gp_method", c_int32, c_void_p, c_void_p),
        ("ode_create", c_int32, c_void_p, c_void_p, c_void_p),
        ("ode_is_exact", c_int32, c_void_p),
        ("ode_is_large", c_int32, c_void_p),
        ("ode_has_fatal_checks", c_int32, c_void_p),
        ("ode_takes_device_arrays", c_int32, c_void_p, c_int64),
        ("glm_create", c_int32, c_void_p, c_void_p, c_void_p),
        ("laplace_create", c_int32, c_void_p, c_void_p, c_void_p),
        ("term_create", c_int32, c_void_p, c_void_p, c_void_p),
        ("term_result_dims", c_int32, c_void_p, c_void_p, c_void_p),
    ):
        function = getattr(loaded, f"ofg_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


library = _load()


def address(name: str) -> int:
    """Where the function ofg_NAME is."""
    return ctypes.cast(getattr(library, f"ofg_{name}"), c_void_p).value or 0


_native.link_to(address("last_error"), address("context_interrupt"))


def form(primitive: str, name: str) -> tuple[int, int]:
    """How `_native.evaluate` names the function ofg_PRIMITIVE_NAME."""
    return ("gp", "ode", "glm", "term", "laplace").index(primitive), address(f"{primitive}_{name}")


def last_error() -> str:
    return str(library.ofg_last_error().decode(errors="replace"))


def failure(status: int) -> Exception:
    """The exception for the status that this thread has just been given."""
    return (Error if status >= FIRST_FATAL else Rejected)(last_error(), status)


def check(status: int) -> None:
    if status:
        raise failure(status)


def c_string(text: object, name: str) -> bytes:
    if not isinstance(text, str) or "\0" in text:
        raise Error(f"{name} must be a string with no NUL character, but is {text!r:.60}")
    return text.encode(errors="replace")
