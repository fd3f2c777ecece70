"""The cores that this process may use, who made them, and whether torch could find a GPU."""

import ctypes
import functools
import importlib.util
import math
import os
import platform
import runpy
import sys
from contextvars import ContextVar
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
# How many threads, this one among them, have work for the cores now.
SHARED_BY = ContextVar("SHARED_BY", default=1)


@functools.cache
def _container_quota() -> float:
    """In cores, by either version of Linux's control groups."""
    files = (_CGROUPS / name for name in ("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))
    words = " ".join(file.read_text() for file in files if file.exists()).split()
    return math.ceil(int(words[0]) / int(words[1])) if words and words[0].isdigit() else math.inf


def usable_cores() -> int:
    """No more than torch has been told to use, by OMP_NUM_THREADS or by a call."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    torch = sys.modules.get("torch")
    asked = str(torch.get_num_threads()) if hasattr(torch, "get_num_threads") else os.environ.get("OMP_NUM_THREADS", "")  # type: ignore[union-attr]
    cores = int(min(cores, _container_quota(), (asked.isdecimal() and int(asked)) or cores))
    return max(1, cores // SHARED_BY.get())


def is_intel() -> bool:
    described = Path("/proc/cpuinfo")
    return "GenuineIntel" in (described.read_text() if described.exists() else platform.processor())


@functools.cache
def may_have_gpu() -> bool:
    """Whether it is worth the seconds to import torch and ask. PyPI's build has CUDA, even where no driver is."""
    spec = importlib.util.find_spec("torch")
    build = runpy.run_path(str(Path(spec.origin).with_name("version.py"))) if spec and spec.origin else {}
    if not build.get("cuda"):
        return bool(build.get("hip") or build.get("xpu"))
    try:
        return bool(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"))
    except OSError:
        return False
