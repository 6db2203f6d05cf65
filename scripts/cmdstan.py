#!/usr/bin/env python3
"""Find or install CmdStan, and build models with it. Run alone, it prints CmdStan's directory."""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

OWN_INCLUDE = re.compile(r"""#include\s+["<]?(gp_kernels\.stan|offgrad_tables\.stan)""")

# conda-forge's CmdStan links only with the compiler and flags that its environment's scripts set.
IN_CONDA_ENVIRONMENT = """
export CONDA_PREFIX="$0" PATH="$0/bin:$PATH"
for script in "$0"/etc/conda/activate.d/*.sh; do . "$script" >/dev/null; done
exec "$@"
"""


class CmdStanError(Exception):
    """CmdStan could not be had, or a model did not build or run."""


def default_prefix() -> Path:
    """Where offgrad is built or installed."""
    checkout = Path(__file__).resolve().parent.parent
    return Path(os.environ.get("OFFGRAD_PREFIX") or checkout / "build").resolve()


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "offgrad"


@contextmanager
def exclusively(path: Path) -> Iterator[None]:
    """Keeps other threads and processes from making `path` at the same time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(path.name + ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def is_cmdstan(directory: Path) -> bool:
    return (directory / "makefile").is_file() and (directory / "bin/stanc").is_file()


def find() -> Path | None:
    """An existing CmdStan. `offgrad stan` looks for stanc in the same places."""
    if chosen := os.environ.get("CMDSTAN"):
        if not is_cmdstan(Path(chosen)):
            raise CmdStanError(f"CMDSTAN is {chosen}, which has no makefile and bin/stanc")
        return Path(chosen).resolve()
    candidates = sorted(
        Path.home().glob(".cmdstan/cmdstan-*"),
        key=lambda path: [int(number) for number in re.findall(r"\d+", path.name)],
        reverse=True,
    )
    if environment := os.environ.get("CONDA_PREFIX"):
        candidates.append(Path(environment, "bin/cmdstan"))
    candidates += [cache_directory() / "conda/bin/cmdstan", cache_directory() / "cmdstan"]
    return next(filter(is_cmdstan, candidates), None)


def conda_tool() -> str | None:
    return next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)


def install_from_conda_forge(name: str, *packages: str) -> Path | None:
    """The CmdStan of a new environment in the cache directory."""
    tool = conda_tool()
    if tool is None:
        return None
    environment = cache_directory() / name
    print(f"Installing conda-forge's {', '.join(packages)} in {environment}", file=sys.stderr)
    command = [tool, "create", "--yes", "--quiet", "--prefix", str(environment)]
    command += ["--override-channels", "--channel", "conda-forge", *packages]
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
        print(f"{tool} could not install it", file=sys.stderr)
        shutil.rmtree(environment, ignore_errors=True)
        return None
    return environment / "bin/cmdstan"


def locate_r_package(name: str, version: str, *others: str) -> Path:
    """The programs of an environment that has it. The first use installs conda-forge's."""
    environment = cache_directory() / name
    with exclusively(environment):
        wanted = [name, *(each.removeprefix("r-") for each in others)]
        is_whole = all((environment / "lib/R/library" / each).exists() for each in wanted)
        if not is_whole and not install_from_conda_forge(name, f"r-{name}={version}", *others):
            raise CmdStanError(f"could not install {name}; it needs micromamba or conda")
    return environment / "bin"


def locate() -> Path:
    """An existing CmdStan, or else one that the command installs."""
    with exclusively(cache_directory() / "cmdstan"):
        if home := find():
            return home
        print("Installing CmdStan, which takes some minutes", file=sys.stderr)
        command: list[str | Path] = [default_prefix() / "bin/offgrad", "install-cmdstan"]
        return Path(check_output(command, "installing CmdStan").strip())


def activated(home: Path, command: Sequence[str | Path]) -> list[str | Path]:
    """The command, run in the conda environment of this CmdStan if it has one."""
    environment = home.parent.parent
    if (environment / "conda-meta").is_dir():
        return ["bash", "-c", IN_CONDA_ENVIRONMENT, environment, *command]
    return list(command)


def check_output(command: Sequence[str | Path], what: str) -> str:
    """Run a build step. A calling make's flags and variables are not meant for CmdStan's."""
    inherited = {"MAKEFLAGS", "MFLAGS", "MAKELEVEL", "CFLAGS", "CPPFLAGS", "LDFLAGS"}
    environment = {name: value for name, value in os.environ.items() if name not in inherited}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise CmdStanError(f"{what} failed:\n{done.stdout[-2000:]}{done.stderr[:8000]}")
    return done.stdout


def write_header(model: Path, header: Path, prefix: Path) -> Path:
    """Run `offgrad stan`."""
    header.parent.mkdir(parents=True, exist_ok=True)
    command = [prefix / "bin/offgrad", "stan", "--stanc", locate() / "bin/stanc"]
    check_output([*map(str, command), "--output", header, model], f"offgrad stan {model}")
    return header


def glue_directory(header: Path | None) -> Path:
    """Where the glue and offgrad's Stan files are, for the installation that wrote a header."""
    glue = header and re.search(r'^#include "(.*)/glue.hpp"$', header.read_text(), re.MULTILINE)
    return Path(glue[1]) if glue else default_prefix() / "include/offgrad/stan"


def digest_of_inputs(home: Path, model: Path, header: Path | None, options: Sequence[str]) -> str:
    """A digest of all that goes into a model's executable, but for the user's included files."""
    files = [model]
    if header:
        files += [header, *sorted(glue_directory(header).parent.rglob("*.h*"))]
    for name in OWN_INCLUDE.findall(model.read_text()):
        copy = model.with_name(name)  # which stanc finds first
        files.append(copy if copy.exists() else glue_directory(header) / name)
    parts = [str(home).encode(), *map(str.encode, options), *map(Path.read_bytes, files)]
    return hashlib.sha256(b"\0".join(parts)).hexdigest()


def write_if_changed(path: Path, text: str) -> None:
    """So that make rebuilds nothing needlessly."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


def own_main(folder: Path) -> str:
    """make's variable for a main.o in `folder`, for flags that CmdStan's shared one lacks."""
    write_if_changed(folder / "main.cpp", f'#include "{locate()}/src/cmdstan/main.cpp"\n')
    return f"CMDSTAN_MAIN={folder}/main.cpp"


def mpi_variables(folder: Path) -> list[str]:
    """make's variables for an unoptimised STAN_MPI model, whose objects go into `folder`.

    CmdStan's own rules would build Boost.MPI inside its installation, which may be shared or
    read-only, and with mpicxx, which need not be the compiler that built the rest.
    """
    math = locate() / "stan/lib/stan_math"
    boost = next(math.glob("lib/boost_*/libs"))
    archives = ["archive_exception", "basic_archive", "basic_?archive", "basic_*serializer*"]
    archives += ["extended_type_info", "extended_type_info_typeid", "void_cast"]
    sources = {path for name in archives for path in boost.glob(f"serialization/src/{name}.cpp")}
    sources |= set(boost.glob("mpi/src/*.cpp")) - set(boost.glob("mpi/src/text_*.cpp"))
    sources |= set(math.glob("stan/math/prim/functor/mpi_*_inst.cpp"))
    unguarded = "boost/archive/impl/archive_serializer_map.ipp"  # which several sources include
    includes = "".join(f'#include "{path}"\n' for path in sorted(sources))
    write_if_changed(folder / "boost_mpi.cpp", includes)
    write_if_changed(folder / unguarded, f"#pragma once\n#include_next <{unguarded}>\n")

    def ask(option: str) -> str:
        return check_output(["pkg-config", option, "mpi-c"], "finding MPI").strip()

    return [
        *([f"CXX={draft_compiler()}", "CXX_TYPE=clang"] if draft_compiler() else []),
        "CPPFLAGS_OPTIM=-O0 -w",  # which outranks the -O2 of conda's CPPFLAGS
        "STAN_MPI=true",
        "PRECOMPILED_HEADERS=false",
        own_main(folder),
        f"MPI_TARGETS={folder}/boost_mpi.o",
        f"CXXFLAGS_MPI=-I{folder} {ask('--cflags')} -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX",
        f"LDLIBS_MPI={ask('--libs')} -Wl,--allow-shlib-undefined",
        "LDFLAGS_MPI=",
    ]


@contextmanager
def alone_if_first(home: Path, options: Sequence[str]) -> Iterator[None]:
    """The first build with these options runs alone, as it writes shared files in CmdStan."""
    installation = f"{home} {(home / 'makefile').stat().st_ctime_ns} {home.stat().st_ino}"
    key = hashlib.sha256("\0".join([installation, *options]).encode()).hexdigest()
    done = cache_directory() / "first-builds" / key[:16]
    if not done.exists():
        with exclusively(done.parent / "any"):
            if not done.exists():
                yield
                done.touch()
                return
    yield


def make_threaded_main(home: Path) -> None:
    """Build the part of CmdStan that threaded models share, with CmdStan's own compiler."""
    main = "src/cmdstan/main_threads.o"
    with exclusively(cache_directory() / "main_threads"):
        if not (home / main).exists():
            command = ["make", "-s", "-C", str(home), main, "STAN_THREADS=true"]
            check_output(activated(home, command), f"building {main}")


def draft_compiler() -> str | None:
    """Clang, unless OFFGRAD_TEST_NO_DRAFTS=1 asks for CmdStan's own compiler throughout."""
    return None if os.environ.get("OFFGRAD_TEST_NO_DRAFTS") == "1" else shutil.which("clang++")


def precompiled_header(home: Path, variables: Sequence[str]) -> Path:
    """Stan's headers with their templates instantiated, which Clang can store and GCC cannot."""
    version = check_output([str(draft_compiler()), "--version"], "running Clang")
    parts = [str(home), (home / "makefile").read_text(), version, *variables]
    key = hashlib.sha256("\0".join(parts).encode()).hexdigest()
    path = default_prefix() / f"stan/model_header_{key[:12]}.pch"
    with exclusively(path), tempfile.TemporaryDirectory() as scratch:
        if not path.exists():
            rule = f"{scratch}/pch: ; $(COMPILE.cpp) -O0 -w -fpch-instantiate-templates"
            rule += " -x c++-header $(STAN)src/stan/model/model_header.hpp -o $@"
            command = ["make", "-s", "-C", str(home), f"--eval={rule}", f"{scratch}/pch"]
            check_output(activated(home, [*command, *variables]), "precompiling Stan's headers")
            Path(shutil.move(f"{scratch}/pch", path.with_suffix(".part"))).rename(path)
    return path


def draft_variables(home: Path, scratch: Path, level: int = 0) -> list[str]:
    """make's variables for a draft. All drafts have threads, so that one header serves them."""
    make_threaded_main(home)
    variables = ["STAN_THREADS=true", "PRECOMPILED_HEADERS=false"]
    flags = [f"-O{level}"]  # these come last, and so outrank the -O2 of conda's CPPFLAGS
    if compiler := draft_compiler():
        variables += [f"CXX={compiler}", "CXX_TYPE=clang"]
        (scratch / "stan.pch").symlink_to(precompiled_header(home, variables))
        # Validation would refuse any level but the header's own.
        flags += ["-w", f"-include-pch {scratch}/stan.pch", "-Xclang -fno-validate-pch"]
    flags.append("$(addprefix -include ,$(USER_HEADER))")
    return [*variables, f"CXXFLAGS_PROGRAM={' '.join(flags)}"]


def build(
    model: Path,
    executable: Path,
    header: Path | None = None,
    stanc_flags: Sequence[str] = (),
    make_variables: Sequence[str] = (),
    jobs: int = 1,
    draft_level: int | None = None,
    build_directory: Path | None = None,
) -> Path:
    """Compile a model, unless `executable` was built from the same inputs.

    With `draft_level`, which is the C++ optimisation level, it is a draft for tests: several times
    quicker to compile than with CmdStan's own settings. With `build_directory`, a new folder, it
    always compiles, and CmdStan's files stay there.
    """
    home = locate()
    stamp = executable.with_name(executable.name + ".inputs")
    draft = [] if draft_level is None else [f"{draft_compiler()} -O{draft_level}"]
    digest = digest_of_inputs(home, model, header, [*stanc_flags, *make_variables, *draft])
    includes_others = "#include" in OWN_INCLUDE.sub("", model.read_text())
    reusable = (
        executable.exists() and stamp.exists() and not includes_others and not build_directory
    )
    if reusable and stamp.read_text() == digest:
        return executable

    # make cannot take a path with a space, and leaves files beside the model.
    options = [*make_variables, *["draft"] * bool(draft)]
    with alone_if_first(home, options), tempfile.TemporaryDirectory() as passing:
        scratch = build_directory or Path(passing)
        scratch.mkdir(exist_ok=True)
        target = Path(scratch, re.sub(r"\W", "_", model.stem, flags=re.ASCII))
        shutil.copy(model, target.with_suffix(".stan"))
        Path(scratch, "include.d").symlink_to(model.resolve().parent)
        Path(scratch, "offgrad.d").symlink_to(glue_directory(header))
        flags = [*stanc_flags, f"--include-paths={scratch}/include.d,{scratch}/offgrad.d"]
        flags.append(f"--filename-in-msg={target.name}.stan")
        command = ["make", "-s", f"-j{jobs}", "-C", str(home), str(target), *make_variables]
        if header:
            flags.append("--allow-undefined")
            command.append(f"USER_HEADER={shutil.copy(header, f'{target}.user.hpp')}")
        command.append(f"STANCFLAGS={' '.join(flags)}")
        if draft_level is not None:
            command += draft_variables(home, scratch, draft_level)
        check_output(activated(home, command), f"building {model}")
        executable.parent.mkdir(parents=True, exist_ok=True)
        executable.unlink(missing_ok=True)
        shutil.move(target, executable)
    stamp.write_text(digest)
    return executable


def offgrad_build(model: Path, executable: Path, draft_level: int | None = None) -> Path:
    """Run `offgrad build`. With `draft_level` it is a draft, as for `build`."""
    home = locate()
    executable.parent.mkdir(parents=True, exist_ok=True)
    command: list[str | Path] = ["env", f"CMDSTAN={home}", default_prefix() / "bin/offgrad"]
    command += ["build", model, "--output", executable, "--"]
    options = ["STAN_THREADS=true" if draft_level is None else "draft"]
    with alone_if_first(home, options), tempfile.TemporaryDirectory() as scratch:
        if draft_level is not None:
            command += draft_variables(home, Path(scratch), draft_level)
        check_output(command, f"offgrad build {model}")
    return executable


if __name__ == "__main__":
    try:
        print(locate())
    except CmdStanError as failure:
        sys.exit(str(failure))
