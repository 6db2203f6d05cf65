"""Compares the built libraries and the headers with the pinned ABI, or renews the pin.

    abi.py check|renew PREFIX [BASELINES]

`check` fails on any difference. `renew` accepts only growth: new functions, new constants, and
fields at the end of the structs that may grow.
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).parent
LIBRARIES = {"liboffgrad": "offgrad.h", "liboffgrad-mpi": "offgrad/mpi.h"}

# These leave out all that belongs to one machine.
ABIDW = (
    "abidw --no-corpus-path --no-comp-dir-path --no-show-locs --short-locs --no-architecture "
    "--no-elf-needed --drop-undefined-syms --type-id-style hash"
)


def run(*command: str | Path, text: str | None = None) -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def build(source: str, include: Path, output: Path, *flags: str) -> None:
    compiler = os.environ.get("CC", "cc").split()
    paths = [f"-I{include}", f"-I{output.parent}"]
    run(*compiler, *paths, *flags, "-x", "c", "-", "-o", output, text=source)


def exports(library: Path) -> list[str]:
    symbols = run("nm", "--dynamic", "--defined-only", "--with-symbol-versions", library)
    rows = [line.split() for line in symbols.splitlines()]
    return sorted(name for _, kind, name in rows if kind != "A")


def constants(include: Path, scratch: Path) -> str:
    """Anonymous enums and macros leave no trace in a library, so a program prints them."""
    headers = "".join(path.read_text() for path in sorted(include.glob("offgrad/*.h")))
    names = sorted(set(re.findall(r"\bOFG_[A-Z0-9_]*[A-Z0-9]\b", headers)) - {"OFG_VERSION"})
    lines = "".join(f'printf("{name} %lld\\n", (long long){name});' for name in names)
    source = f"#include <offgrad.h>\n#include <stdio.h>\nint main(void) {{ {lines} }}"
    build(source, include, scratch / "constants")
    return run(scratch / "constants")


def types(symbols: list[str], header: str, include: Path, scratch: Path) -> str:
    """The type of each export as a caller sees it, from a library of pointers to them.

    The real library's debugging information would also pin what is behind the opaque handles, and
    one MPI's type for a communicator.
    """
    (scratch / "mpi.h").write_text("typedef struct communicator *MPI_Comm;\n")
    names = [symbol.split("@")[0] for symbol in symbols]
    source = f"#include <{header}>\n" + "".join(f"__typeof__({n}) *to_{n};\n" for n in names)
    build(source, include, scratch / "types.so", "-g", "-shared", "-fPIC", "-nostdlib")
    return run(*ABIDW.split(), scratch / "types.so")


def describe(prefix: Path, scratch: Path) -> dict[str, str]:
    """The content of each baseline file, for the libraries that have been built."""
    files = {"constants.txt": constants(prefix / "include", scratch)}
    for name, header in LIBRARIES.items():
        library = prefix / "lib" / f"{name}.so"
        if name.endswith("mpi") and not library.exists():
            print(f"skipped {name}, which was not built")
            continue
        symbols = exports(library)
        soname = re.findall(r"SONAME +(\S+)", run("objdump", "-p", library))
        files[f"{name}.exports"] = "\n".join([*soname, *symbols, ""])
        files[f"{name}.abi"] = types(symbols, header, prefix / "include", scratch)
    return files


def fields(abi: Path) -> set[str]:
    return {
        f"{struct.get('name')}.{field.get('name')} at bit {member.get('layout-offset-in-bits')}, "
        f"of type {field.get('type-id')}"
        for struct in ElementTree.parse(abi).iter("class-decl")
        for member in struct.iter("data-member")
        for field in member.iter("var-decl")
    }


def abidiff(*arguments: str | Path) -> list[str]:
    done = subprocess.run(["abidiff", *arguments], capture_output=True, text=True)
    return [done.stdout + done.stderr] if done.returncode else []


def differences(old: Path, new: Path, allows_growth: bool) -> list[str]:
    if old.suffix == ".abi":
        before, after = fields(old), fields(new)
        # Once a struct has grown, abidiff's allowance hides all else in it, so fields are listed.
        growth = ["--no-added-syms", "--suppressions", str(HERE / "growth.ini")]
        found = (
            abidiff("--leaf-changes-only", *growth, old, new)
            if allows_growth
            else abidiff(old, new)
        )
    else:
        before, after = (set(path.read_text().splitlines()) for path in (old, new))
        found = []
    found += [f"gone: {line}" for line in sorted(before - after)]
    return found if allows_growth else found + [f"new: {line}" for line in sorted(after - before)]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("action", choices=["check", "renew"])
    parser.add_argument("prefix", type=Path)
    parser.add_argument("baselines", type=Path, nargs="?", default=HERE / "baseline")
    arguments = parser.parse_args()
    renews = arguments.action == "renew"
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        files = describe(arguments.prefix, scratch)
        found = []
        for name, content in files.items():
            (scratch / name).write_text(content)
            old = arguments.baselines / name
            if old.exists() or not renews:
                found += [f"{name}: {each}" for each in differences(old, scratch / name, renews)]
    if found:
        advice = (
            "This would break programs built against the baseline, which is left as it was."
            if renews
            else "The ABI differs from the baseline. If it has only grown, run `make abi-baseline`."
        )
        sys.exit("\n".join([*found, advice]))
    for name, content in files.items():
        if renews:
            (arguments.baselines / name).write_text(content)
    print(f"abi: {'renewed' if renews else 'the same as'} {', '.join(files)}")


if __name__ == "__main__":
    main()
