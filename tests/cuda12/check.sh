#!/bin/sh
# Collects the GPU's kernels and compiles them, $JOBS at a time: check.sh COLLECT COMPILE
set -eu
sources=$(mktemp -d)
trap 'rm -rf "$sources"' EXIT
OFFGRAD_BACKEND=cuda OFFGRAD_TEST_REQUIRE_GPU=1 "$1" "$sources" > "$sources/log" 2>&1 ||
  { cat "$sources/log"; exit 1; }

# A kernel file is known by its first line.
for file in src/*/kernels/*; do
  case $file in */glm_cpu.h | */laplace_rows*.h | */lanes.h | */lane_functions.h) continue ;; esac
  grep -qxF -- "$(head -n 1 "$file")" "$sources"/*.cu ||
    { echo "no kernel of tests/cuda12/collect.c includes $file"; exit 1; }
done

# Only code with the tensor cores' instructions differs from one card to the next.
for source in "$sources"/*.cu; do
  if grep -q 'mma\.sync' "$source"; then echo "${source##*/} 70 80 90"; else echo "${source##*/} 70"; fi
done > "$sources/list"
compile=$(realpath "$2")
(cd "$sources" && xargs -P "${JOBS:-2}" -L 1 "$compile" < list)
echo "CUDA 12: the module and $(wc -l < "$sources/list") kernel sources compile"
