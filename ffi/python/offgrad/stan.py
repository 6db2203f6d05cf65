"""Stan models that use offgrad, ready for cmdstanpy."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import subprocess
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._abi import PREFIX
from ._errors import MODEL, Error

if TYPE_CHECKING:
    from cmdstanpy import CmdStanModel

__all__ = ["model"]

_OLDEST_CMDSTAN = (2, 36)
_HEADERS = PREFIX / "include/offgrad"


def model(
    stan_file: str | os.PathLike[str],
    *,
    force_compile: bool = False,
    stanc_options: Mapping[str, Any] | None = None,
    cpp_options: Mapping[str, Any] | None = None,
    user_header: str | os.PathLike[str] | None = None,
    **options: Any,
) -> CmdStanModel:
    """A compiled `cmdstanpy.CmdStanModel`, whose keyword arguments these are.

    It writes MODEL_offgrad.hpp beside the model, and compiles only if something that goes into
    the executable has changed. `user_header` is for C++ of your own, which follows offgrad's.
    """
    source = Path(stan_file).expanduser().resolve()
    if source.suffix != ".stan" or not source.is_file():
        raise Error(f"{source} is not a file whose name ends in .stan")
    if "exe_file" in options:
        raise Error("offgrad.stan.model compiles a model; give exe_file to CmdStanModel itself")
    if "USER_HEADER" in (cpp_options or {}):
        raise Error("pass your header as user_header, not as USER_HEADER in cpp_options")
    own_headers = [Path(user_header).expanduser().resolve()] if user_header else []
    if own_headers and not own_headers[0].is_file():
        raise Error(f"user_header is {own_headers[0]}, which is not a file")
    cmdstan = _find_cmdstan()
    stanc, paths = cmdstan / "bin/stanc", _include_paths(source, stanc_options or {})
    options["stanc_options"] = _stanc_options(stanc_options or {}, paths)
    options["cpp_options"] = dict(cpp_options or {})

    executable = source.with_suffix("")
    header = source.with_name(f"{source.stem}_offgrad.hpp")
    record = header.with_suffix(".inputs")
    with source.open("rb") as lock, tempfile.TemporaryDirectory() as scratch:
        fcntl.flock(lock, fcntl.LOCK_EX)  # of several jobs that start together, one compiles
        # make cannot take a header whose path has a space, as the model's may.
        for_make = Path(scratch, "offgrad.hpp")
        _write_header(source, stanc, paths, for_make)
        if _read(header) != for_make.read_bytes():
            header.write_bytes(for_make.read_bytes())
        with for_make.open("ab") as out:
            out.writelines(b'#include "%s"\n' % bytes(path) for path in own_headers)

        stan_files = [source, *_included_files(source, stanc, paths)]
        files = [*stan_files, for_make, *own_headers, *sorted(_HEADERS.rglob("*.h*"))]
        files += [cmdstan / "makefile", cmdstan / "make/local"]
        inputs = _digest(files) + hashlib.sha256(f"{cmdstan} {options}".encode()).hexdigest()
        is_fresh = not force_compile and _read(record) == (inputs + _digest([executable])).encode()
        if is_fresh and any(f.stat().st_mtime > executable.stat().st_mtime for f in stan_files):
            executable.touch()  # or cmdstanpy, which goes by times, would compile it again
        compiled = _compile(source, cmdstan, for_make, not is_fresh, options)
        if not is_fresh:
            record.write_text(inputs + _digest([executable]))
    return compiled


def _find_cmdstan() -> Path:
    try:
        import cmdstanpy
    except ImportError as error:
        raise ImportError("offgrad.stan needs cmdstanpy: pip install cmdstanpy") from error
    try:
        home = Path(cmdstanpy.cmdstan_path()).resolve()
    except ValueError as error:
        raise Error(f"cmdstanpy finds no CmdStan: {error}") from error
    version = cmdstanpy.cmdstan_version()
    if version and version < _OLDEST_CMDSTAN:
        needed, found = (".".join(map(str, each)) for each in (_OLDEST_CMDSTAN, version))
        raise Error(f"offgrad needs CmdStan {needed} or later, and {home} is {found}")
    return home


def _include_paths(source: Path, stanc_options: Mapping[str, Any]) -> list[str]:
    """In the order in which `offgrad stan` searches, so that both compilers read the same files."""
    given = stanc_options.get("include-paths", [])
    if isinstance(given, (str, os.PathLike)):
        given = os.fspath(given).split(",")
    folders = [Path(folder).expanduser().resolve() for folder in given]
    for folder in folders:
        if not folder.is_dir():
            raise Error(f"include-paths has {folder}, which is not a directory")
    if b"#include" not in source.read_bytes():
        return []
    return [str(folder) for folder in (source.parent, *folders, _HEADERS / "stan")]


def _stanc_options(given: Mapping[str, Any], paths: Sequence[str]) -> dict[str, Any]:
    if "Oexperimental" in given:
        raise Error('offgrad does not support --Oexperimental; use stanc_options={"O1": True}')
    options = {name: value for name, value in given.items() if name != "include-paths"}
    return {**options, "allow-undefined": True, **({"include-paths": list(paths)} if paths else {})}


def _run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode != 0:
        raise Error(done.stderr.strip() or f"{command[0]} exited with {done.returncode}", MODEL)
    return done


def _write_header(source: Path, stanc: Path, paths: Sequence[str], header: Path) -> None:
    options = [f"--stanc={stanc}", f"--output={header}", f"--include-paths={','.join(paths)}"]
    done = _run(PREFIX / "bin/offgrad", "stan", *options, source)
    if not header.exists():  # and the command has printed the declarations to paste
        raise Error(done.stderr + done.stdout, MODEL)
    if done.stderr:
        warnings.warn(done.stderr.strip(), stacklevel=3)


def _included_files(source: Path, stanc: Path, paths: Sequence[str]) -> list[Path]:
    if not paths:
        return []
    done = _run(stanc, "--info", "--allow-undefined", f"--include-paths={','.join(paths)}", source)
    return [Path(name) for name in json.loads(done.stdout)["included_files"]]


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _digest(files: Sequence[Path]) -> str:
    each = (hashlib.sha256(_read(path)).digest() for path in files)
    return hashlib.sha256(b"".join(each)).hexdigest()


def _compile(
    source: Path, cmdstan: Path, header: Path, force: bool, options: Mapping[str, Any]
) -> CmdStanModel:
    from cmdstanpy import CmdStanModel

    try:
        return CmdStanModel(stan_file=source, user_header=header, force_compile=force, **options)
    except ValueError as error:
        environment = cmdstan.parent.parent
        active = Path(os.environ.get("CONDA_PREFIX", "/")).resolve()
        if (environment / "conda-meta").is_dir() and active != environment:
            advice = f"conda's CmdStan builds models only while {environment} is activated"
            raise Error(f"{error}\n{advice}", MODEL) from error
        raise Error(str(error), MODEL) from error
