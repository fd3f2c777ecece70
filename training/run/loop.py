"""The training loop: update, log, validate and save until there is a reason to stop."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from ..corpus.batching import Augmentation, TokenPairs, prefetched, updates_from
from ..optim.updates import Updater
from .callbacks import Callbacks
from .checkpoints import PARENT, Checkpoints, Progress
from .logs import Logs
from .stages import Stages
from .validation import Scores, Validator

# fp16 needs a few skipped updates to find its loss scale; this many in a row will not recover.
MAX_SKIPPED_IN_A_ROW = 20
_COOLDOWN = 0.2  # of the updates until patience ran out
_UPDATES_TO_ESTIMATE = 16
_TICKS = 1_000_000  # processes exchange whole numbers


class Interrupted(Exception):
    """A signal stopped the run, after a checkpoint was saved."""

    def __init__(self, signal_number: int, step: int) -> None:
        super().__init__(f"Stopped after update {step:,}. Run the same command again to resume.")
        self.signal_number = signal_number


@contextlib.contextmanager
def _caught_signals() -> Iterator[list[int]]:
    caught: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _in_words(seconds: float) -> str:
    unit, length = ("hours", 3600) if seconds >= 7200 else ("minutes", 60) if seconds >= 120 else ("seconds", 1)
    return f"{max(2, round(seconds / length))} {unit}"


class Loop:
    """Its budget is what the `stages` have left of `max_minutes`."""

    def __init__(
        self,
        updater: Updater,
        pairs: TokenPairs,
        vary: Augmentation | None,
        validator: Validator,
        checkpoints: Checkpoints,
        logs: Logs,
        progress: Progress,
        stages: Stages,
        callbacks: Callbacks,
    ) -> None:
        self.updater, self.pairs, self.vary, self.validator = updater, pairs, vary, validator
        self.checkpoints, self.logs, self.progress = checkpoints, logs, progress
        self.recipe, self.model, self.ranks = updater.recipe, updater.result, validator.ranks
        self.clock_zero = stages.started - progress.seconds
        self.budget = max(60 * (self.recipe.run.max_minutes or math.inf) - stages.seconds, 1e-3)
        self.finishing_seconds = min(0.05 * self.budget, 30.0)  # a guess, until a validation has been timed
        self.time_spent = progress.seconds / self.budget  # the same on every process, since it steers the rate
        self.saved_step, self.callbacks, self.is_stopped = progress.step, callbacks, 0
        self.scores: dict[int, Scores] = {}
        self.unread: list[tuple[int, Tensor, int]] = []  # step, result and target tokens of recent updates
        self.window_loss, self.window_tokens, self.window_start = 0.0, 0, time.monotonic()
        self.skipped_in_a_row, self.loss_is_finite, self.has_estimated = 0, True, False
        self.start_step = progress.step
        self.timed_from = progress.step, time.monotonic()  # the update and the time from which the speed is taken

    def record_parent(self) -> None:
        """Scores and saves the model that is to be fine-tuned, so that the finished one can be held against it."""
        scores = self.scores[PARENT] = self.validator.validate(self.model)
        self.logs.event(PARENT, scores.as_event(), f"Before the first update: validation {scores}")
        self.ranks.on_main(lambda: self.checkpoints.save_parent(self.model, self.validator.tokenizer, self.recipe))
        self.window_start = time.monotonic()
        self.timed_from = PARENT, self.window_start

    def run(self, budget_name: str) -> str:
        """Gives the reason for stopping. The last update is always in a checkpoint."""
        self.budget_name = budget_name
        recipe, progress, ranks = self.recipe, self.progress, self.ranks
        pad_token = self.model.config.pad_token_id
        updates = prefetched(
            updates_from(progress.position, self.pairs, recipe, pad_token, ranks.rank, ranks.count, self.vary)
        )
        reason = self._reason_to_stop(out_of_time=progress.seconds >= self.budget)
        self.callbacks.call("on_train_begin", progress.step)
        with _caught_signals() as caught, contextlib.closing(updates):
            while reason is None:
                update = next(updates)
                progress.step, progress.position = progress.step + 1, update.next_position
                result = self.updater.update(update, progress.step, self._spent())
                self.unread.append((progress.step, result, update.target_tokens))
                spent = (time.monotonic() - self.clock_zero + self.finishing_seconds) / self.budget
                self.callbacks.call("on_step_end", progress.step)
                signal_number, ticks, self.is_stopped = ranks.largest(
                    max(caught, default=0), int(min(spent, 1) * _TICKS), self.callbacks.wants_to_stop
                )
                reason = self._after_update(ticks >= _TICKS, bool(signal_number))
                self.time_spent = ticks / _TICKS
                if signal_number:
                    ranks.say(str(stop := Interrupted(signal_number, self.saved_step)))
                    raise stop
        self.callbacks.call("on_train_end", progress.step)
        return reason

    def _end_by_patience(self) -> float:
        """A recipe whose rate falls at the end gets some more updates for that."""
        progress, recipe = self.progress, self.recipe
        has_run_out = 0 < recipe.run.patience <= progress.stale_validations
        if not recipe.optimisation.decay_fraction:
            return progress.step if has_run_out else math.inf
        if has_run_out and progress.cooldown_from is None:
            progress.cooldown_from = progress.step
        if progress.cooldown_from is None or not recipe.run.patience:
            return math.inf
        return progress.cooldown_from + math.ceil(_COOLDOWN * progress.cooldown_from)

    def _spent(self) -> float:
        """The share of the budget that steers the rate, if that is more than the share of the updates."""
        start, end = self.progress.cooldown_from, self._end_by_patience()
        if start is None or end == math.inf:
            return self.time_spent
        left = (end - self.progress.step + 1) / (end - start)
        return max(self.time_spent, 1 - self.recipe.optimisation.decay_fraction * left)

    def _reason_to_stop(self, out_of_time: bool) -> str | None:
        if self.progress.step >= self.recipe.run.max_steps:
            return f"it has reached {self.budget_name}"
        if self.progress.step >= self._end_by_patience():
            return f"{self.recipe.run.patience} validations in a row brought no improvement (patience)"
        if self.is_stopped:
            return "a callback has stopped it"
        return f"it has used its --max-minutes {self.recipe.run.max_minutes:g}" if out_of_time else None

    def _after_update(self, out_of_time: bool, interrupted: bool) -> str | None:
        recipe, progress = self.recipe, self.progress
        log, validate, save = (
            progress.step % n == 0 for n in (recipe.run.log_every, recipe.run.validate_every, recipe.run.save_every)
        )
        log |= progress.step < recipe.run.log_every and progress.step.bit_count() == 1  # a short run has a curve too
        ending = self._reason_to_stop(out_of_time) is not None
        # Reading a result waits for the device, which a GPU should do only now and then.
        if log or validate or save or ending or interrupted or self.model.device.type == "cpu":
            self._read_results(log or ending)
        if self.skipped_in_a_row >= MAX_SKIPPED_IN_A_ROW or (ending and not self.loss_is_finite):
            kept = f"{self.checkpoints.path(self.saved_step)} is the last good checkpoint" if self.saved_step else ""
            raise FloatingPointError(
                f"The loss or its gradient has been NaN or infinite for the last {self.skipped_in_a_row} updates; "
                f"{kept or 'nothing was saved'}. Try precision = 'fp32', or start anew with a lower "
                "peak_learning_rate or more warmup_steps."
            )
        if not self.loss_is_finite:  # weights that give NaN must not push good checkpoints out
            return None
        paused = time.monotonic()
        is_best = validate and self._validate()
        reason = self._reason_to_stop(out_of_time)
        if save:
            progress.scheduled = progress.latest(recipe.run.keep)
        if save or is_best or reason or interrupted:
            progress.seconds = max(time.monotonic() - self.clock_zero, self.budget if out_of_time else 0)
            self.ranks.on_main(self._save)
            self.saved_step = progress.step
            self.callbacks.call("on_save", progress.step)
        self.window_start += time.monotonic() - paused
        return reason

    def _read_results(self, log: bool) -> None:
        results = self.ranks.accelerator.reduce(torch.stack([result for _, result, _ in self.unread]), "sum").tolist()
        for (step, _, tokens), (loss, skipped) in zip(self.unread, results, strict=True):
            self.loss_is_finite = math.isfinite(loss)
            self.skipped_in_a_row = self.skipped_in_a_row + 1 if skipped else 0
            if skipped:
                self.logs.event(step, {"skipped": True}, f"Update {step:,} was skipped: its gradient overflowed.")
            if self.loss_is_finite:
                self.window_loss, self.window_tokens = self.window_loss + loss, self.window_tokens + tokens
        self.unread.clear()

        step, now = self.progress.step, time.monotonic()
        values: dict[str, Any] = {
            "loss": self.window_loss / self.window_tokens if self.window_tokens else math.nan,
            "learning_rate": self.recipe.learning_rate(step, self._spent()),
            "tokens_per_second": round(self.window_tokens / (now - self.window_start)),
            "epoch": self.progress.position[0] + (self.progress.position[1] > 0),
            "seconds": round(now - self.clock_zero, 1),
        }
        left = self._seconds_left(now)
        self.logs.show(
            max(step / self.recipe.run.max_steps, values["seconds"] / self.budget),
            f"update {step:,}, epoch {values['epoch']}, loss {values['loss']:.3f}, "
            f"{values['tokens_per_second']:,} tokens/s, {tqdm.format_interval(left)} left",
        )
        if log:
            self.logs.event(step, values)
            self.callbacks.state.epoch = values["epoch"]
            self.callbacks.call("on_log", step, logs=values)
            self.window_loss, self.window_tokens, self.window_start = 0.0, 0, now

    def _seconds_left(self, now: float) -> float:
        """Also says so, once the speed is known."""
        (since_step, since_time), step = self.timed_from, self.progress.step
        if since_step == self.start_step:  # the first update is slow
            self.timed_from = step, now
        by_steps = (now - since_time) / (step - since_step) * (self.recipe.run.max_steps - step)
        left = max(0.0, min(by_steps, self.budget - (now - self.clock_zero)))
        if not self.has_estimated and step - self.start_step >= _UPDATES_TO_ESTIMATE and left:
            self.has_estimated = True
            self.logs.say(f"At this speed, the run takes about {_in_words(left)}.")
        return left

    def _validate(self) -> bool:
        """Whether these are the best weights so far."""
        progress, start = self.progress, time.monotonic()
        scores = self.validator.validate(self.model)
        self.scores = {step: known for step, known in self.scores.items() if step in (PARENT, progress.best_step)}
        self.scores[progress.step] = scores
        settings, seconds = self.recipe.optimisation, time.monotonic() - start
        fitting = min((25 if scores.is_weak else 10) * seconds, 0.05 * self.budget)
        self.finishing_seconds = 5 * seconds + 3 + settings.fit_length_penalty * fitting
        standing = scores.standing(settings.select_by)
        is_best = progress.best_loss is None or standing > (progress.best_score, -progress.best_loss)
        self.callbacks.state.best_metric = progress.best_score
        metrics = {key.replace("valid_", "eval_"): value for key, value in scores.as_event().items()}
        self.callbacks.call("on_evaluate", progress.step, metrics=metrics)
        (self.is_stopped,) = self.ranks.largest(self.callbacks.wants_to_stop)
        progress.stale_validations = 0 if is_best else progress.stale_validations + 1
        if is_best:
            progress.best_step, progress.best_score, progress.best_loss = progress.step, standing[0], scores.loss
        message = f"Update {progress.step:,}: validation {scores}"
        self.logs.event(progress.step, scores.as_event(), message + " (best so far)" * is_best)
        return is_best

    def _save(self) -> None:
        self.checkpoints.save(self.model, self.validator.tokenizer, self.updater.state(), self.progress, self.recipe)
        self.checkpoints.keep_only([*self.progress.latest(self.recipe.run.keep), self.progress.best_step])
