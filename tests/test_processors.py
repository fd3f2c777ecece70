"""The engine keeps to the cores that the process may use."""

import os

import pytest

from vanilla_transformer.machine import processors


@pytest.mark.parametrize(
    ("files", "threads", "cores"),
    [
        ({}, 64, 8),
        ({}, 3, 3),
        ({"cpu.max": "max 100000\n"}, 64, 8),
        ({"cpu.max": "150000 100000\n"}, 64, 2),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64, 8),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64, 4),
    ],
)
@pytest.mark.parametrize("has_torch", [False, True])
def test_the_least_of_affinity_quota_and_threads_counts(tmp_path, monkeypatch, files, threads, cores, has_torch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(processors, "_CGROUPS", tmp_path)
    monkeypatch.setattr(processors, "_container_quota", processors._container_quota.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    if has_torch:
        monkeypatch.setattr("torch.get_num_threads", lambda: threads)
    else:
        monkeypatch.setitem(processors.sys.modules, "torch", None)
        monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
    assert processors.usable_cores() == cores
