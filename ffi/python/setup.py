"""Builds the library with the project's Makefile, and installs it inside the package.

OFFGRAD_BUILD names a build directory to reuse.
CC, CFLAGS, CUDA_HOME and MPI_LIBS reach the Makefile.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist

HERE = Path(__file__).resolve().parent
# An sdist has its own copy of what the Makefile needs.
ROOT = HERE / "library" if (HERE / "library").is_dir() else HERE.parent.parent
FOLDERS = ("include", "src", "gpu", "mpi", "stan-integration")
FILES = ("LICENSE", "Makefile", "scripts/embed.sh", "tests/rules.mk")
NEEDS = (
    "offgrad's library did not build. It needs Linux, make, a C compiler, OpenBLAS and xxHash; on "
    "Debian or Ubuntu: apt install make gcc pkg-config libopenblas-dev libxxhash-dev python3-dev"
)
# The buffer protocol joined the stable ABI in 3.11, so from there one wheel serves every Python.
IS_STABLE = sys.version_info >= (3, 11)


class BuildWithLibrary(build_ext):
    def run(self):
        prefix = Path(self.get_ext_fullpath("offgrad._native")).resolve().parent / "prefix"
        # make cannot take a space in a target's path, which the checkout's may have.
        with tempfile.TemporaryDirectory() as scratch:
            build = os.environ.get("OFFGRAD_BUILD", f"{scratch}/build")
            jobs = os.environ.get("JOBS", len(os.sched_getaffinity(0)))
            settings = [f"BUILD={build}", f"PREFIX={prefix}", "DESTDIR="]
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                subprocess.run(
                    ["make", "-s", f"-j{jobs}", *settings, "install"], cwd=ROOT, check=True
                )
            except (OSError, subprocess.CalledProcessError):
                raise SystemExit(NEEDS) from None
        # A wheel holds no links. These are linker scripts, so -loffgrad works all the same.
        for link in prefix.glob("lib/liboffgrad*.so"):
            link.unlink()
            link.write_text(f"INPUT({link.name}.0)\n")
        shutil.copy(ROOT / "LICENSE", prefix)
        if bundled := os.environ.get("OFFGRAD_BUNDLED_LICENSES"):  # from scripts/manylinux.py
            shutil.copy(bundled, prefix)
        super().run()


class SourcesWithLibrary(sdist):
    def make_release_tree(self, base_dir, files):
        super().make_release_tree(base_dir, files)
        library = Path(base_dir, "library")
        for folder in FOLDERS:
            shutil.copytree(ROOT / folder, library / folder)
        for file in FILES:
            (library / file).parent.mkdir(exist_ok=True)
            shutil.copy(ROOT / file, library / file)


setup(
    version=re.search(r'OFG_VERSION "(.*)"', (ROOT / "include/offgrad/status.h").read_text())[1],
    ext_modules=[
        Extension(
            "offgrad._native",
            [f"offgrad/_{name}.c" for name in ("native", "call", "xla")],
            depends=[f"offgrad/_{name}.h" for name in ("call", "xla", "xla_abi")],
            extra_compile_args=["-fvisibility=hidden"],
            include_dirs=[str(ROOT / "include")],
            define_macros=[("Py_LIMITED_API", "0x030B0000")] if IS_STABLE else [],
            py_limited_api=IS_STABLE,
        )
    ],
    cmdclass={"build_ext": BuildWithLibrary, "sdist": SourcesWithLibrary},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if IS_STABLE else {},
)
