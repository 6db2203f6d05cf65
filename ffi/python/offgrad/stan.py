"""`offgrad build` for cmdstanpy, BridgeStan and nutpie."""

from __future__ import annotations

import json
import os
import shlex
import shutil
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

__all__ = ["library", "model", "nutpie_model"]

_OLDEST_CMDSTAN = (2, 36)
_COMMAND = PREFIX / "bin/offgrad"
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
    """A `cmdstanpy.CmdStanModel`, whose keyword arguments these are, built by `offgrad build`.

    The program needs no edit. The executable has threads, so `sample` runs its chains in one
    process, where they share a GPU. It compiles only if something that goes into it has changed.
    """
    source = _source(stan_file)
    if "exe_file" in options:
        raise Error("offgrad.stan.model compiles a model; give exe_file to CmdStanModel itself")
    if "USER_HEADER" in (cpp_options or {}):
        raise Error("pass your header as user_header, not as USER_HEADER in cpp_options")
    own_headers = [Path(user_header).expanduser().resolve()] if user_header else []
    if own_headers and not own_headers[0].is_file():
        raise Error(f"user_header is {own_headers[0]}, which is not a file")
    cmdstan = _find_cmdstan()
    paths = _include_paths(source, stanc_options or {})
    flags = _stanc_options(stanc_options or {}, options.get("stanc_optimizations", False))
    command = ["--if-changed", f"--include-paths={','.join(paths)}", str(source)]
    command += [f"--user-header={path}" for path in own_headers]
    command += ["--", *_make_variables(flags, cpp_options or {})]

    executable = source.with_suffix("")
    if force_compile:
        source.with_name(f"{source.stem}_offgrad.inputs").unlink(missing_ok=True)
    _build(*command, CMDSTAN=str(cmdstan))
    # cmdstanpy goes by times, and would replace an older executable with a plain one.
    included = _included_files(source, cmdstan / "bin/stanc", paths)
    newest = max(file.stat().st_mtime for file in [source, *(included or []), *own_headers])
    if executable.stat().st_mtime <= newest:
        os.utime(executable, (newest + 1, newest + 1))

    from cmdstanpy import CmdStanModel

    if included is None:  # cmdstanpy would give the source to stanc
        return CmdStanModel(exe_file=executable, **options)
    flags.update({"allow-undefined": True, **({"include-paths": paths} if paths else {})})
    return CmdStanModel(stan_file=source, exe_file=executable, stanc_options=flags, **options)


def library(
    stan_file: str | os.PathLike[str],
    *,
    stanc_options: Mapping[str, Any] | None = None,
    cpp_options: Mapping[str, Any] | None = None,
) -> Path:
    """What `offgrad build --library` makes, for `bridgestan.StanModel`.

    The options are as for `model`. BridgeStan's package fetches its sources if there are none.
    """
    source = _source(stan_file)
    try:
        from bridgestan.compile import get_bridgestan_path
    except ImportError as error:
        raise ImportError("a library needs BridgeStan: pip install bridgestan") from error
    paths = ",".join(_include_paths(source, stanc_options or {}))
    variables = _make_variables(_stanc_options(stanc_options or {}, False), cpp_options or {})
    options = ["--library", "--if-changed", f"--include-paths={paths}"]
    _build(*options, source, "--", *variables, BRIDGESTAN=str(get_bridgestan_path()))
    return source.with_name(f"{source.stem}_model.so")


def nutpie_model(
    stan_file: str | os.PathLike[str],
    *,
    dims: Mapping[str, Any] | None = None,
    coords: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """What `nutpie.compile_stan_model` gives, on a `library` with these options."""
    try:
        from nutpie._lib import StanLibrary
        from nutpie.compile_stan import CompiledStanModel
    except ImportError as error:
        raise ImportError("nutpie_model needs nutpie: pip install 'nutpie[stan]'") from error
    source = _source(stan_file)
    # A process loads each path once, so an edited model would else keep its old code.
    with tempfile.TemporaryDirectory() as folder:
        loaded = StanLibrary(shutil.copy(library(source, **options), folder))
    return CompiledStanModel(
        code=source.read_text(),
        library=loaded,
        dims=dict(dims or {}),
        _coords=dict(coords or {}),
        model_name=source.stem,
        model=None,
        data=None,
    )


def _source(stan_file: str | os.PathLike[str]) -> Path:
    source = Path(stan_file).expanduser().resolve()
    if source.suffix != ".stan" or not source.is_file():
        raise Error(f"{source} is not a file whose name ends in .stan")
    return source


def _build(*arguments: str | Path, **settings: str) -> None:
    if said := _run(_COMMAND, "build", *arguments, **settings).stderr.strip():
        warnings.warn(said, stacklevel=3)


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
    """In the order in which `offgrad build` searches, so that cmdstanpy reads the same files."""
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


def _stanc_options(given: Mapping[str, Any], optimises: bool) -> dict[str, Any]:
    if "Oexperimental" in given:
        raise Error('offgrad does not support --Oexperimental; use stanc_options={"O1": True}')
    options = {name: given[name] for name in given.keys() - {"include-paths", "allow-undefined"}}
    if optimises and not any(name.startswith("O") for name in options):
        options["O1"] = True
    return dict(sorted(options.items()))


def _make_variables(stanc_options: Mapping[str, Any], cpp_options: Mapping[str, Any]) -> list[str]:
    """As cmdstanpy writes them. stanc's flags pass through make and a shell."""
    flags = [f"--name={v}" if name == "name" else f"--{name}" for name, v in stanc_options.items()]
    variables = [f"STANCFLAGS+={shlex.quote(flag).replace('$', '$$')}" for flag in flags]
    return variables + [f"{name}={value}" for name, value in cpp_options.items()]


def _run(*command: str | Path, **settings: str) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, **settings}
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode != 0:
        raise Error(done.stderr.strip() or f"{command[0]} exited with {done.returncode}", MODEL)
    return done


def _included_files(source: Path, stanc: Path, paths: Sequence[str]) -> list[Path] | None:
    """None if stanc refuses the program, as it does one that calls Torsten's functions."""
    try:
        done = _run(
            stanc, "--info", "--allow-undefined", f"--include-paths={','.join(paths)}", source
        )
    except Error:
        return None
    return [Path(name) for name in json.loads(done.stdout)["included_files"]]
