"""Stands in for mpirun and mpi-bench: every size takes argv[1] µs, or twice that on the layer."""

import json
import sys

time_us = float(sys.argv[1]) * (2 if "exec" in sys.argv else 1)
factors = {"any": 1.0}
if "iallreduce" in sys.argv:
    factors = {"blocking": 1.0, "nonblocking": 1.25, "kernel": 1.5, "together": 1.625}
results = [
    {"operation": name, "bytes": size, "time_us": factor * time_us}
    for size in (64, 1 << 20, 16 << 20)
    for name, factor in factors.items()
]
print(json.dumps({"library": "Fake", "gpu": None, "results": results}))
