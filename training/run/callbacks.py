"""Calls transformers' `TrainerCallback`s, in every process, as its `Trainer` would."""

from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace

from transformers import PreTrainedTokenizerBase, TrainerCallback, TrainerControl, TrainerState

from vanilla_transformer.model.translation_model import TranslationModel

from ..settings.recipes import Recipe


class Callbacks:
    """Their `args` are the recipe's settings, with `output_dir` and what `EarlyStoppingCallback` asks for."""

    def __init__(
        self,
        callbacks: Sequence[TrainerCallback],
        recipe: Recipe,
        folder: Path,
        model: TranslationModel,
        tokenizer: PreTrainedTokenizerBase,
        is_main: bool,
    ) -> None:
        self._callbacks, self._keywords = callbacks, {"model": model, "processing_class": tokenizer}
        self._args = SimpleNamespace(
            **recipe.flat(),
            output_dir=str(folder),
            eval_strategy="steps",
            metric_for_best_model=f"eval_{recipe.optimisation.select_by}",
            greater_is_better=True,
            load_best_model_at_end=recipe.run.select_best,
        )
        self._control = TrainerControl()
        self.state = TrainerState(
            max_steps=recipe.run.max_steps, is_local_process_zero=is_main, is_world_process_zero=is_main
        )

    @property
    def wants_to_stop(self) -> bool:
        return self._control.should_training_stop

    def call(self, event: str, step: int, **keywords: object) -> None:
        self.state.global_step = step
        for callback in self._callbacks:
            handle = getattr(callback, event)
            self._control = handle(self._args, self.state, self._control, **self._keywords, **keywords) or self._control
