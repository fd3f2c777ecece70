"""Speed beside the peers. The contestants take turns in one process, and each gets the same batches."""

import gc
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.profiler import ProfilerActivity, profile

from vanilla_transformer.convert.marian import export_marian
from vanilla_transformer.speed.devices import choose_device

from .. import decoders, trainers
from ..common import table
from ..report import contest_table
from ..workloads import Size, in_rounds

_KERNELS_SHOWN = 20
Run = Callable[[list[Any]], Any]


def _without_cudnn(run: Run) -> Run:
    """A peer gets the attention kernels that need no plan for each new shape, as we do."""
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])(run)


class Contests:
    """`toy` has the sizes for a rehearsal, or is empty."""

    def __init__(self, data: Path, work: Path, profiles: Path, toy: dict[str, Any]) -> None:
        self.data, self.work, self.profiles, self.device = data, work, profiles, choose_device()
        self.base, self.on_gpu = Size("base", data, None, **toy), self.device.type == "cuda"
        self.rounds, self.updates, self.tokens, self.batches = (1, 1, 100, 1) if toy else (5, 8, 25_000, 3)
        profiles.write_text("")

    def _timed(self, run: Run, batches: list[Any]) -> tuple[float, float, Any]:
        """Seconds, gigabytes beyond those held before, and the outputs."""
        held = self.on_gpu and (torch.cuda.reset_peak_memory_stats() or torch.cuda.memory_allocated())
        start, outputs = time.perf_counter(), run(batches)
        torch.get_device_module(self.device).synchronize()
        return time.perf_counter() - start, self.on_gpu and (torch.cuda.max_memory_allocated() - held) / 1e9, outputs

    def _race(self, title: str, runs: dict[str, Run], batches: list[Any], tokens: Callable[[Any, Any], int]) -> str:
        """The first round is a warm-up. `tokens` counts a round's, from its batches and our outputs."""
        rounds = in_rounds(batches, len(batches) // (self.rounds + 1))
        gc.collect()
        timings = [{name: self._timed(run, batches) for name, run in runs.items()} for batches in rounds][1:]
        counts = [tokens(batches, timing["Ours"][2]) for batches, timing in zip(rounds[1:], timings, strict=True)]
        results: dict[str, Any] = {}
        for name in runs:
            seconds, peaks, outputs = zip(*(timing[name] for timing in timings), strict=True)
            results[name] = {"rates": [n / s for n, s in zip(counts, seconds, strict=True)], "peak_gb": max(peaks)}
            if outputs[0] is not None:
                pairs = [pair for timing in timings for pair in zip(timing[name][2], timing["Ours"][2], strict=True)]
                results[name]["same"] = f"{sum(own == ours for own, ours in pairs)}/{len(pairs)}"
        self._profile(title, runs["Ours"], rounds[-1][:2])
        return contest_table(title, results)

    def _profile(self, title: str, run: Run, batches: list[Any]) -> None:
        with profile(activities=[ProfilerActivity.CUDA if self.on_gpu else ProfilerActivity.CPU]) as recorded:
            self._timed(run, batches)
        kernels = sorted(recorded.key_averages(), key=lambda kernel: -kernel.self_device_time_total)
        times = [kernel.self_device_time_total / len(batches) / 1000 for kernel in kernels]
        rows = [
            (f"`{kernel.key[:100]}`", f"{ms:.2f}") for kernel, ms in zip(kernels[:_KERNELS_SHOWN], times, strict=False)
        ]
        with self.profiles.open("a", encoding="utf-8") as file:
            print(table([title, "ms a batch"], [("All kernels", f"{sum(times):.2f}"), *rows]), end="\n\n", file=file)

    def training(self, *switches: str, peers: bool = False) -> str:
        workload = {"device": self.device.type, "precision": "bf16", "shape": self.base.shape}
        runs = {"Ours": trainers.ours(workload)}
        for switch in switches:
            # A CPU has no such attention, and would spend a minute compiling.
            is_possible = self.on_gpu or switch not in ("varlen_attention", "compile")
            runs[f"Ours, `{switch} = true`"] = trainers.ours(workload, **{switch: is_possible})
        if peers:
            runs["Marian"] = _without_cudnn(trainers.tuned_marian(workload))
            runs["torch.nn.Transformer"] = _without_cudnn(trainers.torch_transformer(workload))
        batches = self.base.sorted_batches((self.rounds + 1) * self.updates, self.tokens, copies=25)
        return self._race("Training base", runs, batches, lambda done, _: sum(len(r) for b in done for r in b[1]))

    def decoding(self, tiny_model: Path | None = None) -> str:
        size = Size("tiny", self.data, tiny_model) if tiny_model else self.base
        folder = self.work / f"decoding-{size.name}"
        for part in (size.model, size.tokenizer):
            part.save_pretrained(folder / "ours")
        export_marian(size.model, size.tokenizer, folder / "marian")
        workload = {"device": self.device.type, "model": str(folder / "ours"), "exports": str(folder)}
        ours = partial(decoders.on_torch, workload)
        runs = {
            "Ours": ours(),
            "Ours, `cuda_graphs=True`": ours(cuda_graphs=self.on_gpu),
            "Ours, bf16": ours(precision="bf16"),
            "Marian": decoders.marian(workload),
        }
        tables = []
        for label, count in (("batch 32", 32), ("one sentence", 1)):
            batches = list(map(size.decoding_batch, size.decoding_rows((self.rounds + 1) * self.batches, count)))
            tables.append(self._race(f"Beam 4, {label}", runs, batches, lambda _, rows: sum(map(len, rows))))
        return "\n\n".join(tables)
