"""The processes of one job, as `accelerate launch` or `torchrun` started them. One process is the usual case."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from accelerate import Accelerator
from accelerate.state import AcceleratorState, PartialState

from vanilla_transformer.errors import UserError
from vanilla_transformer.speed.devices import choose_device

from .network import choose_interface

Result = TypeVar("Result")
# The others wait while the main process tokenises a corpus. A dead process is noticed at once, by its closed socket.
_PATIENCE = timedelta(hours=24)
_LOST_PEER = ("Connection closed by peer", "Connection reset by peer", "Broken pipe")


class Ranks:
    def __init__(self, device: str | None = None) -> None:
        for name in ("FSDP", "DeepSpeed", "Megatron_LM"):
            if os.environ.get(f"ACCELERATE_USE_{name.upper()}", "").lower() == "true":
                raise UserError(
                    f"This Accelerate config asks for {name}, which splits a model among devices. The trainer keeps a "
                    "whole copy on each, for its optimiser and its checkpoints. Use a config for plain multi-GPU."
                )
        chosen = choose_device(device)
        if int(os.environ.get("WORLD_SIZE", "1")) > 1 and (chosen.type == "mps" or chosen.index is not None):
            raise UserError(f"Several processes cannot share --device {device}; leave it out, and each takes its own.")
        if chosen.type == "cuda" and chosen.index is not None:
            torch.cuda.set_device(chosen)  # a lone process's Accelerator takes the current card
        choose_interface()
        self.accelerator = Accelerator(cpu=chosen.type == "cpu")
        self.rank, self.count = self.accelerator.process_index, self.accelerator.num_processes
        self.is_main = self.rank == 0
        # Small messages travel between CPUs, so that no GPU has to wait for them.
        self._group = dist.new_group(backend="gloo", timeout=_PATIENCE) if self.count > 1 else None

    def say(self, message: str) -> None:
        if self.is_main:
            print(message, file=sys.stderr, flush=True)

    def gather(self, value: Result) -> list[Result]:
        """Every process's value, by rank."""
        values: list[Any] = [value] * self.count
        if self.count > 1:
            dist.all_gather_object(values, value, group=self._group)
        return values

    def shared_out(self, work: Callable[[Any], list[Result]], items: Sequence[Any]) -> list[Result]:
        """`work(items)`, of which each process does a share."""
        shares = self.gather(self.on_all(lambda: work(items[self.rank :: self.count])))
        return [shares[index % self.count][index // self.count] for index in range(len(items))]

    def largest(self, *numbers: int) -> list[int]:
        """For each number, the largest that any process has."""
        tensor = torch.tensor(numbers, dtype=torch.long)
        if self.count > 1:
            dist.all_reduce(tensor, dist.ReduceOp.MAX, group=self._group)
        return tensor.tolist()

    def on_all(self, work: Callable[[], Result]) -> Result:
        """Run `work` everywhere. If it fails anywhere it fails everywhere, so nobody is left waiting."""
        result, failure = None, None
        try:
            result = work()
        except (UserError, OSError, FloatingPointError) as error:
            failure = error
        for reported in self.gather(failure):
            if reported is not None:
                raise reported
        return result  # type: ignore[return-value]

    def on_main(self, work: Callable[[], Result]) -> Result:
        """Run `work` in the main process, and give its result or its error to all."""
        results = [self.on_all(lambda: work() if self.is_main else None)]
        if self.count > 1:
            dist.broadcast_object_list(results, group=self._group)
        return results[0]  # type: ignore[return-value]


@contextmanager
def joined_ranks(device: str | None = None) -> Iterator[Ranks]:
    """Accelerate's state and torch's process group are global; they are left as they were found."""
    had_state, had_group = bool(PartialState._shared_state), _has_group()
    card = torch.cuda.current_device() if torch.cuda.is_initialized() else None
    ranks = Ranks(device)
    try:
        yield ranks
    except RuntimeError as error:
        if ranks.count > 1 and any(sign in str(error) for sign in _LOST_PEER):
            raise ConnectionError("Another process of this job has died. Run the same command again.") from error
        raise
    finally:
        if not had_state:
            AcceleratorState._reset_state(reset_partial_state=True)
        if card is not None and ranks.count == 1:
            torch.cuda.set_device(card)
    if _has_group() and not had_group:  # not after an error: NCCL would wait for the others, who wait for this process
        dist.destroy_process_group()


def _has_group() -> bool:
    return dist.is_available() and dist.is_initialized()
