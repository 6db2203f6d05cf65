#!/bin/sh
# Makes as much of a CUDA 12.0 toolkit as the module needs, from NVIDIA's wheels: toolkit.sh PYTHON DIRECTORY
set -eu
rm -rf "$2"
"$1" -m pip install --quiet --disable-pip-version-check --no-deps --target "$2" \
  nvidia-cuda-nvrtc-cu12==12.0.140 nvidia-cuda-runtime-cu12==12.0.146
cd "$2"
mv nvidia/cuda_nvrtc/lib nvidia/cuda_runtime/include .
mv nvidia/cuda_nvrtc/include/nvrtc.h include
# The wheels have no driver to link against, and a shared library may leave its symbols open.
mkdir lib/stubs
${CC:-cc} -shared -x c /dev/null -o lib/stubs/libcuda.so
ln -s libnvrtc.so.12 lib/libnvrtc.so
