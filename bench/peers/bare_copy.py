#!/usr/bin/env python3
"""Time a bare copy of ode-growth's output from the GPU, and print it as that workload's peer.

The host's buffer is the benchmark's kind: from calloc, pageable, and already touched.
"""

import argparse
import ctypes
import json
import statistics
import sys
import time

RECORDS = 1001
SAMPLES = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("states", nargs="?", type=int, default=500000)
    states = parser.parse_args().states
    size = ctypes.c_size_t(states * RECORDS * ctypes.sizeof(ctypes.c_float))
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        sys.exit(f"there is no CUDA driver: {error}")

    def driver(name: str, *arguments: object) -> None:
        if status := getattr(cuda, name)(*arguments):
            sys.exit(f"{name} failed with CUDA error {status}")

    context, device = ctypes.c_void_p(), ctypes.c_uint64()
    driver("cuInit", 0)
    driver("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    driver("cuCtxSetCurrent", context)
    driver("cuMemAlloc_v2", ctypes.byref(device), size)
    driver("cuMemsetD8_v2", device, 1, size)

    calloc = ctypes.CDLL(None).calloc
    calloc.restype = ctypes.c_void_p
    host = ctypes.c_void_p(calloc(size, ctypes.c_size_t(1)))
    if not host:
        sys.exit(f"there is no memory for {size.value} bytes")

    def copy() -> float:
        start = time.perf_counter()
        driver("cuMemcpyDtoH_v2", host, device, size)
        return time.perf_counter() - start

    copy()  # touches every page
    ms = 1e3 * statistics.median(copy() for _ in range(SAMPLES))
    print(json.dumps({"workload": f"ode-growth-{states}", "peer": "bare-copy", "ms": ms}))


if __name__ == "__main__":
    main()
