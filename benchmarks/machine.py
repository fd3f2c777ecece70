"""Names the hardware that a figure was measured on."""

import os
import platform
import re
from pathlib import Path

import torch


def describe_machine() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cores = len(os.sched_getaffinity(0))
    cpu = f"{cores} cores of {name[1] if name else platform.processor()} ({torch.backends.cpu.get_cpu_capability()})"
    return f"{torch.cuda.get_device_name()}, with {cpu}" if torch.cuda.is_available() else cpu
