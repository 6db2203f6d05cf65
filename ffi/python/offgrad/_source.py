"""Stan source, and the signatures in it, which tell a member axis from an argument's own axes."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Union

from . import _abi
from ._errors import Error

Text = Union[str, "os.PathLike[str]"]

_TYPES = ("int", "real", "vector", "row_vector", "matrix")


class Formal(NamedTuple):
    """An argument of a Stan function."""

    name: str
    rank: int
    base: str = "vector"
    is_data: bool = False


class Signature(NamedTuple):
    name: str
    formals: list[Formal]


def _formal(read: _abi.Formal) -> Formal:
    return Formal(read.name.decode(), read.rank, _TYPES[read.type], bool(read.is_data))


def _expand(text: bytes, file_name: bytes | None, include_paths: Iterable[Text]) -> bytes:
    """The functions of a source, with those of its includes as the files are now."""
    folders = [*include_paths, _abi.PREFIX / "include/offgrad/stan"]
    paths = [*(os.fsencode(Path(folder).resolve()) for folder in folders), None]
    source = _abi.Source(text, file_name, (ctypes.c_char_p * len(paths))(*paths))
    expanded = ctypes.c_void_p()
    _abi.check(_abi.library.ofg_source_expand(ctypes.byref(source), ctypes.byref(expanded)))
    try:
        return ctypes.string_at(expanded)
    finally:
        _abi.library.ofg_source_free(expanded)


class Source:
    """Stan text, or the file that a path object names.

    It reads all of its files at once, so later plans and pickled copies are of the same model.
    """

    def __init__(self, source: Text, include_paths: Iterable[Text]) -> None:
        self._file_name = None
        if isinstance(source, os.PathLike):
            self._file_name = os.fsencode(Path(source).resolve())
            source = Path(source).read_text(encoding="utf-8", errors="replace")
        self._text = _abi.c_string(source, "the Stan source")
        if isinstance(include_paths, (str, os.PathLike)):
            include_paths = [include_paths]
        if "#include" in source:
            self._text = _expand(self._text, self._file_name, include_paths)

    def _head(self, name: str | None, role: str, supplied: int) -> list[Formal]:
        """The result, and then the arguments."""
        read, source = ctypes.POINTER(_abi.Signature)(), ctypes.byref(self.struct())
        wanted = None if name is None else _abi.c_string(name, f"the {role}'s name")
        arguments = (source, wanted, role.encode(), supplied, ctypes.byref(read))
        if status := _abi.library.ofg_source_signature(*arguments):
            hint = "" if b"{" in self._text else " (to name a file, pass a pathlib.Path)"
            raise Error(_abi.last_error() + hint, status)
        try:
            head = read.contents
            return [_formal(each) for each in (head.result, *head.formals[: head.formal_count])]
        finally:
            _abi.library.ofg_signature_free(read)

    def signature(self, name: str | None, role: str, supplied: int) -> Signature:
        """The function `name`, or the last, which has at least `supplied` arguments."""
        result, *formals = self._head(name, role, supplied)
        return Signature(result.name, formals)

    def result(self, name: str) -> Formal:
        """The result of a term's function, as if it were an argument of that name."""
        return self._head(name, "term", 0)[0]

    def struct(self) -> _abi.Source:
        return _abi.Source(self._text, self._file_name)
