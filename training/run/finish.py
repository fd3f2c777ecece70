"""Ends a run: chooses the finished weights, publishes them and shows what they do."""

import os
import platform
import shlex
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from vanilla_transformer.hub.card import Training, model_card, public_name, write_card
from vanilla_transformer.hub.own_code import own_code
from vanilla_transformer.model.architectures import MODELS

from ..corpus.mixture import Mixture
from ..settings.architectures import ARCHITECTURES
from ..settings.job import Job
from .checkpoints import PARENT, copy_weights
from .curves import draw_curves
from .folder import RunFolder
from .logs import read_events
from .loop import Loop
from .search_fit import fit_search
from .validation import Scores

_SAMPLES = 3


def _candidates(loop: Loop) -> list[list[int]]:
    """Sets of checkpoints whose mean could be the finished model; the paper's choice comes first."""
    recipe, progress, checkpoints = loop.recipe, loop.progress, loop.checkpoints
    candidates = [progress.latest(min(recipe.run.average, recipe.run.keep))]
    if recipe.run.select_best:
        candidates += [[progress.step], [progress.best_step or progress.step]]
    whole = set(checkpoints.steps()) & {step for steps in candidates for step in steps}
    for step in sorted(whole):
        if fault := checkpoints.fault(step):
            loop.ranks.say(f"{checkpoints.path(step)} is damaged ({fault}), and is left out of the finished model.")
            whole.remove(step)
    remaining = dict.fromkeys(tuple(step for step in steps if step in whole) for steps in candidates)
    return [list(steps) for steps in remaining if steps]


def _load_mean(loop: Loop, steps: list[int]) -> None:
    copy_weights(loop.ranks.on_main(lambda: loop.checkpoints.mean_weights(steps)), loop.model)


def _scores_of(loop: Loop, steps: list[int]) -> Scores:
    if len(steps) == 1 and steps[0] in loop.scores:
        return loop.scores[steps[0]]
    _load_mean(loop, steps)
    return loop.validator.validate(loop.model)


def _against_the_parent(loop: Loop, steps: list[int], name: str, tuned: Scores) -> tuple[str, Scores, list[str]]:
    """Loads a fine-tuned model's finished weights. Gives their name and scores, and lines that compare them.

    Weights between the parent's and the tuned ones keep much of what both know (Wortsman et al., 2022).
    """
    checkpoints, share, scores = loop.checkpoints, loop.recipe.run.parent_share, tuned
    parent = _scores_of(loop, [PARENT])

    def mixed() -> dict[str, Tensor]:
        own, parents = checkpoints.mean_weights(steps), checkpoints.mean_weights([PARENT])
        return {key: one.lerp(parents[key], share) if one.is_floating_point() else one for key, one in own.items()}

    copy_weights(loop.ranks.on_main(mixed), loop.model)
    lines = [f"Before fine-tuning: validation {parent}."]
    if share:
        lines.append(f"With parent_share = 0, which forgets more of what it knew: validation {tuned}.")
        name, scores = f"{name}, mixed with {share:.0%} of the --from model", loop.validator.validate(loop.model)
    select_by = loop.recipe.optimisation.select_by
    if loop.recipe.run.select_best and scores.standing(select_by) < parent.standing(select_by):
        _load_mean(loop, [PARENT])
        return "the --from model, unchanged", parent, [f"Fine-tuning made it no better: validation {scores}."]
    return name, scores, lines


def finish(loop: Loop, folder: RunFolder, job: Job, mixture: Mixture) -> str:
    """Gives the closing report."""
    ranks, last_step = loop.ranks, loop.progress.step
    if last_step not in loop.scores:
        loop.scores[last_step] = loop.validator.validate(loop.model)
        if ranks.is_main and not any(e["step"] == last_step and "valid_bleu" in e for e in read_events(folder.path)):
            loop.logs.event(last_step, loop.scores[last_step].as_event())
    scored = [(steps, _scores_of(loop, steps)) for steps in ranks.on_main(lambda: _candidates(loop))]
    steps, scores = max(scored, key=lambda candidate: candidate[1].standing(loop.recipe.optimisation.select_by))
    name = f"the mean of checkpoints {', '.join(map(str, steps))}" if steps[1:] else f"checkpoint {steps[0]}"
    before: list[str] = []
    if ranks.on_main(lambda: loop.checkpoints.fault(PARENT)):
        _load_mean(loop, steps)
    else:
        name, scores, before = _against_the_parent(loop, steps, name, scores)
    search = fit_search(loop, scores.is_weak)
    loop.validator.record_alignment_heads(loop.model)
    shipped = loop.validator.as_shipped(loop.model)

    def write() -> None:
        folder.publish(loop.model, loop.validator.tokenizer)
        parent, teacher = (given and public_name(given) for given in (job.start_from, job.teacher))
        corpora, valid = _public_names([*job.train, *job.monolingual]), " and ".join(_public_names(job.valid))
        foreign = ARCHITECTURES[loop.recipe.model.architecture].foreign_settings
        recipe = {key: value for key, value in loop.recipe.flat().items() if key not in foreign}
        vectors = _public_names(job.embeddings)
        training = Training(
            corpora,
            valid,
            parent,
            len(loop.pairs) - loop.pairs.lessons,
            last_step,
            name,
            recipe,
            shipped.by_direction,
            vectors,
            teacher,
        )
        if not write_card(folder.path, model_card(loop.model, training)):
            ranks.say(f"{folder.path / 'README.md'} has been edited, so it is kept; its figures may be out of date.")
        loop.logs.event(
            last_step, {"model": name, "model_loss": scores.loss, "model_bleu": scores.bleu, "model_chrf": scores.chrf}
        )
        draw_curves(read_events(folder.path), folder.path / "curves.png")

    ranks.on_main(write)
    lines = [f"The finished model is {name}: validation {scores}, with greedy search.", *before, *search]
    if last_step < (warmup_steps := loop.recipe.optimisation.warmup_steps):
        lines.append(
            f"The run ended inside its warm-up of {warmup_steps:,} updates, so the learning rate never reached its "
            "peak; give it a larger budget, or lower warmup_steps."
        )
    for pair, translation in list(zip(loop.validator.pairs, scores.translations, strict=True))[:_SAMPLES]:
        lines += ["", f"  source     {pair.source}", f"  reference  {pair.target}", f"  model      {translation}"]
    command = _command_to_try(str(folder.path), " ".join(loop.validator.pairs[0].source.split()))
    command += f" --target-lang {shlex.quote(next(iter(mixture.validation))[1])}" if mixture.tags else ""
    code = own_code(loop.model)
    command += " --trust-remote-code" if code and type(loop.model) not in MODELS else ""
    advice = [] if code and code.obstacle else ["Try it:", f"  {command}"]
    return "\n".join([*lines, "", f"Curves: {folder.path / 'curves.png'}", *advice])


def _public_names(given: Sequence[Any]) -> list[str]:
    return [public_name(os.fspath(one)) if isinstance(one, str | os.PathLike) else "pairs in memory" for one in given]


def _command_to_try(model: str, source: str) -> str:
    if platform.system() == "Windows":  # no quoting keeps a sentence text in both of its shells, so the user types one
        return f'vanilla-transformer translate "{model}"'
    return f"printf '%s\\n' {shlex.quote(source)} | vanilla-transformer translate {shlex.quote(model)}"
