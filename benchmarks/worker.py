"""A contestant in a process of its own, so that its memory can be measured and it can have its own environment.

It imports nothing of ours, which Eole's environment lacks, and no torch for a contestant that needs none.
"""

import importlib
import json
import os
import resource
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np


def main() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # peers print
    module, function = sys.argv[1].split(":")
    workload, options = json.loads(Path(sys.argv[2]).read_bytes()), json.loads(sys.argv[3])
    run = getattr(importlib.import_module(module), function)(workload, **options)
    print("{}", file=answers)
    for line in sys.stdin:
        batches = json.loads(line)
        start = time.perf_counter()
        outputs = run(batches)
        seconds = time.perf_counter() - start
        print(
            json.dumps({"seconds": seconds, "peak_gb": peak_resident_bytes() / 1e9, "outputs": outputs}), file=answers
        )


def peak_resident_bytes() -> int:
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, getrusage starts from the parent's peak
        return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def padded(rows: list[list[int]], value: int, device: str) -> Any:
    import torch

    width = max(map(len, rows))
    ids = torch.from_numpy(np.array([row + [value] * (width - len(row)) for row in rows]))
    return ids if torch.device(device).type == "cpu" else ids.pin_memory().to(device, non_blocking=True)


if __name__ == "__main__":
    main()
