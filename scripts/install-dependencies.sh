#!/bin/sh
# Installs what `make demo`, `dist`, `test` or `lint` needs and this machine lacks. If nothing is
# missing, it says nothing. Python tools go into ${BUILD:-build}/venv.
set -eu

case "${1:-}" in
  demo) tools="" ;;
  dist) tools="build auditwheel patchelf scipy-openblas32" ;;
  test) tools="pytest pytest-xdist build auditwheel patchelf scipy-openblas32 numpy scipy mpmath" ;;
  lint) tools="pytest ruff mypy numpy cmdstanpy" ;;
  *)
    echo "usage: $0 demo|dist|test|lint" >&2
    exit 2
    ;;
esac
goal=$1
venv=${BUILD:-build}/venv
missing=""

# need PACKAGE COMMAND...: the package is missing unless the command succeeds.
need() {
  package=$1
  shift
  "$@" >/dev/null 2>&1 || missing="$missing $package"
}

# Debian keeps OpenBLAS's headers in a directory of their own, which pkg-config knows.
has_header() {
  # shellcheck disable=SC2046
  echo "#include <$1>" | ${CC:-cc} $(pkg-config --cflags openblas) ${CPPFLAGS:-} -E -x c -
}

has_python_header() {
  test -f "$(python3 -c "import sysconfig; print(sysconfig.get_path('include'))")/Python.h"
}

find_missing() {
  need gcc command -v "${CC:-cc}"
  need libc6-dev has_header stdio.h
  need g++ command -v "${CXX:-g++}"
  need make command -v make
  need pkg-config command -v pkg-config
  need libopenblas-dev pkg-config --exists openblas
  # The library builds without SuiteSparse, so a system that lacks apt-get is not asked for it.
  if command -v apt-get >/dev/null; then
    need libsuitesparse-dev has_header suitesparse/klu.h
  fi
  need libxxhash-dev has_header xxhash.h
  need python3 command -v python3
  if [ "$goal" != demo ]; then
    need python3-venv python3 -c "import ensurepip"
    need python3-dev has_python_header
  fi
  if [ "$goal" = test ] || [ "$goal" = lint ]; then
    need git command -v git
    need abigail-tools command -v abidiff
    need libcmocka-dev pkg-config --exists cmocka
    need libopenmpi-dev pkg-config --exists mpi-c
    need openmpi-bin command -v mpirun
    need clang command -v clang++
    need libclang-rt-dev sh -c 'ls "$(clang -print-runtime-dir)"/libclang_rt.fuzzer*'
  fi
  if [ "$goal" = test ] && command -v apt-get >/dev/null; then
    need libopenblas0-serial sh -c 'ls /usr/lib/*/openblas-serial'
    need libopenblas0-openmp sh -c 'ls /usr/lib/*/openblas-openmp'
  fi
  if [ "$goal" = lint ]; then
    need clang-format command -v clang-format
    need clang-tidy command -v clang-tidy
  fi
}

install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "offgrad can install its dependencies only on Debian and Ubuntu." >&2
    echo "Install this system's equivalents of these, and try again:$missing" >&2
    exit 1
  fi
  # Downloads of CmdStan and of Python tools need the certificates.
  need ca-certificates test -s /etc/ssl/certs/ca-certificates.crt
  as_root=""
  if [ "$(id -u)" != 0 ]; then
    as_root=sudo
    if ! command -v sudo >/dev/null; then
      echo "There is no sudo. As root, run: apt-get install$missing" >&2
      exit 1
    fi
  fi
  echo "Installing with ${as_root:+sudo }apt-get:$missing"
  # One broken source fails the update, though the packages may all be in the others.
  $as_root apt-get update -qq || true
  # shellcheck disable=SC2086
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
}

install_python_tools() {
  wanted=""
  for tool in $tools; do
    "$venv/bin/python" -I -c "import importlib.metadata as m; m.version('$tool')" 2>/dev/null ||
      wanted="$wanted $tool"
  done
  [ -n "$wanted" ] || return 0
  echo "Installing in $venv:$wanted"
  [ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
  # shellcheck disable=SC2086
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check $wanted
}

find_missing
[ -z "$missing" ] || install_packages
install_python_tools
