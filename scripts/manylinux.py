"""Builds the wheel that needs only Python and a C compiler. `make wheel` runs it.

    manylinux.py BUILD OUTPUT

It brings scipy-openblas32's OpenBLAS and the system's KLU, and has no MPI. Its CUDA module, if
there is a toolkit, looks for NVIDIA's own wheels. Its tag follows from the system's C library.
"""

from __future__ import annotations

import importlib.metadata
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import scipy_openblas32 as openblas

PACKAGE = Path(__file__).resolve().parent.parent / "ffi/python"
# From offgrad/prefix/lib/offgrad to where the extra `cuda` puts NVRTC and cuSOLVER.
NVIDIA_WHEELS = "$$ORIGIN/../../../../nvidia/cu13/lib"
SUITESPARSE_LICENCES = Path("/usr/share/doc/libsuitesparse-dev/copyright")


def write_renames(header: Path) -> None:
    """This OpenBLAS has a prefix on each name, so that it clashes with no other."""
    library = Path(openblas.get_lib_dir(), openblas.get_library(fullname=True))
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", library], text=True)
    names = [name for name in symbols.split() if name.startswith("scipy_")]
    header.write_text("".join(f"#define {name.removeprefix('scipy_')} {name}\n" for name in names))


def write_licences(path: Path) -> None:
    files = importlib.metadata.files("scipy-openblas32") or []
    texts = [each.read_text() for each in files if each.name.startswith("LICENSE")]
    if SUITESPARSE_LICENCES.exists():
        texts.append(SUITESPARSE_LICENCES.read_text())
    path.write_text("\n\n".join(texts))


def main(build: Path, output: Path) -> None:
    build.mkdir(parents=True, exist_ok=True)
    write_renames(build / "openblas_names.h")
    write_licences(build / "LICENSES_BUNDLED")
    libraries = openblas.get_lib_dir()
    environment = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",  # for patchelf
        "MAKEFLAGS": "",
        "OFFGRAD_BUILD": str(build),
        "OFFGRAD_BUNDLED_LICENSES": str(build / "LICENSES_BUNDLED"),
        "BLAS_CFLAGS": f"-isystem {openblas.get_include_dir()} -include {build}/openblas_names.h",
        "BLAS_LIBS": f"-L{libraries} -Wl,-rpath,{libraries} -l{openblas.get_library()}",
        "LDFLAGS": "-s",
        "MPI_LIBS": "",
        "NVRTC_RPATH": NVIDIA_WHEELS,
    }

    def run(*arguments: str | Path) -> None:
        subprocess.run([sys.executable, "-I", "-m", *arguments], env=environment, check=True)

    with tempfile.TemporaryDirectory() as scratch:
        run("build", "--wheel", "--outdir", scratch, PACKAGE)
        of_nvidia = ["--exclude", "libcuda.so.1", "--exclude", "libnvrtc.so.13"]
        run("auditwheel", "repair", *of_nvidia, "--wheel-dir", output, *Path(scratch).iterdir())


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
