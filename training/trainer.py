"""A training run from start to end. Only the main process touches the output folder."""

import contextlib
import copy
import dataclasses
import hashlib
import time
from collections.abc import Iterator
from typing import Any

from transformers import PreTrainedTokenizerBase

from vanilla_transformer.errors import UserError
from vanilla_transformer.hub.checks import vocabulary_checksum
from vanilla_transformer.hub.loading import load_tokenizer
from vanilla_transformer.hub.own_code import code_checksum, own_code
from vanilla_transformer.io.directions import name_of, tags_for
from vanilla_transformer.io.storage import described, naming_failures
from vanilla_transformer.machine.allocator import release_freed_memory
from vanilla_transformer.model.translation_model import TranslationModel
from vanilla_transformer.spelling.guess import give_rules
from vanilla_transformer.spelling.stored import keep_marks_of

from .corpus.augmentation import Augmenter
from .corpus.batching import TokenPairs
from .corpus.embeddings import file_digests, open_vector_files, starting_vectors
from .corpus.mixture import Mixture, open_directions
from .corpus.monolingual import Monolingual
from .corpus.prepare import MAX_SENTENCE_TOKENS
from .corpus.tokenizer import full_stops, merge_parts, own_tokenizer
from .optim.replay import Replay
from .optim.updates import Updater
from .run.callbacks import Callbacks
from .run.checkpoints import PARENT, Progress, copy_weights
from .run.finish import finish
from .run.folder import MODEL_CODE, RunFolder
from .run.logs import Logs, MainLogs
from .run.loop import Loop
from .run.ranks import Ranks
from .run.stages import Stages
from .run.validation import Validator
from .settings.job import Job
from .setup.budget import budget_of
from .setup.build_model import build_model
from .setup.plan import Plan

_LONGEST_EPOCH = 10**8  # its plan is held in memory


@dataclasses.dataclass(frozen=True)
class Outcome:
    """`seconds` are counted over all resumes."""

    report: str
    model: TranslationModel
    tokenizer: PreTrainedTokenizerBase
    seconds: float


class Run:
    """A method may change the `mixture` before `train` is called. `started` is a `time.monotonic()`."""

    def __init__(self, job: Job, ranks: Ranks, started: float) -> None:
        self.job, self.ranks, self.folder = job, ranks, RunFolder(job.output)
        begun_with = ranks.on_main(self.folder.begun_with)
        parent = ranks.on_main(lambda: self.folder.in_place_of(job.start_from))
        self.plan = plan = ranks.on_all(lambda: Plan(job, begun_with, parent))
        if job.monolingual and plan.start.directions[1:]:
            raise UserError("--monolingual is for one direction; its text is in the target language.")
        recipe = plan.recipe
        self.vector_files = ranks.on_main(lambda: open_vector_files(job.embeddings, recipe.model.d_model))
        corpora = plan.start.directions, job.train, plan.weights, job.valid, job.columns
        parts = ranks.on_all(lambda: open_directions(*corpora, recipe, quiet=not ranks.is_main))
        self.mixture = Mixture(parts, tags_for(plan.start.model_directions))
        self.monolingual = ranks.on_all(lambda: Monolingual(job.monolingual, parts[0]) if job.monolingual else None)
        tags = self.mixture.tags.values()
        self.tokenizer = (
            None if job.tokenizer is None else ranks.on_all(lambda: own_tokenizer(job.tokenizer or "", tags))
        )
        self.stages = Stages(self.folder.stages, ranks, started)

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Holds the folder, once it is sure that this job is the one that any checkpoints there belong to."""
        ranks, plan = self.ranks, self.plan
        with contextlib.ExitStack() as stack:
            ranks.on_main(lambda: stack.enter_context(self.folder.claimed()))
            profile = ranks.on_main(lambda: self._profile() if plan.is_fast else None)
            if profile and plan.is_fast:  # machines may disagree about the method, which is refused below
                plan.fit(*profile)
            self.identity = self._shared_identity()
            self.identity["the --embeddings"] = ranks.on_main(lambda: file_digests(self.vector_files)) or None
            ranks.on_main(lambda: self.folder.require_same_run(self.identity))
            for remark in plan.remarks():
                ranks.say(remark)
            yield

    def begin_stages(self) -> None:
        """Every process reads what the stages make."""
        self.ranks.on_main(lambda: self.folder.record(self.identity, self.job.start_from))
        if not all(self.ranks.gather(self.folder.is_a_run())):
            raise UserError("For --monolingual and distil, all machines must see the same --output folder.")

    def _profile(self) -> tuple[int, float]:
        made_later = 2 * self.monolingual.characters if self.monolingual else 0
        characters, unknown_shares = zip(*(part.profile() for part in self.mixture.originals), strict=True)
        return sum(characters) + made_later, min(unknown_shares)

    def _shared_identity(self) -> dict[str, Any]:
        """All that decides the weights. Names that start with "the" stand for checksums."""
        plan, parts = self.plan, self.mixture.originals
        recipe, (first, *further) = plan.recipe, plan.start.directions
        own_class = type(plan.start.ready) if plan.start.ready else self.job.model
        identity = {
            "the training corpus": [corpus.digest for part in parts for corpus in part.corpora],
            "the validation corpus": "".join(part.valid.digest for part in parts if part.valid) or None,
            "the --monolingual text": self.monolingual and self.monolingual.digest,
            "the --from model": self.job.start_from and plan.start.digest,
            "the teacher": self.job.teacher and plan.start.digest,
            "the --tokenizer": self.tokenizer and vocabulary_checksum(self.tokenizer, len(self.tokenizer)),
            "the model's class or modules": _outline(self.job.model),
            MODEL_CODE: code_checksum(own_class),
            "--source-lang": first[0],
            "--target-lang": first[1],
            "--direction": ", ".join(map(name_of, plan.start.directions)) if further else None,
            "--columns": ",".join(self.job.columns),
            "--weight": plan.weights,
            **{name: value for name, value in recipe.flat().items() if name not in vars(recipe.run)},
        }
        # The processes must also agree on the adjustable settings, or they would wait for each other in vain.
        main, *others = self.ranks.gather({**identity, **recipe.flat()})
        if differing := [name for name, value in main.items() if any(other[name] != value for other in others)]:
            raise UserError(f"The machines of this job disagree about {', '.join(differing)}.")
        return identity

    def _replay(
        self, model: TranslationModel, tokenizer: PreTrainedTokenizerBase, limit: int, is_resumed: bool
    ) -> Replay | None:
        """Only the last process gets one, since it has the fewest micro-batches."""
        ranks, checkpoints = self.ranks, self.folder.checkpoints
        if is_resumed and (fault := ranks.on_main(lambda: checkpoints.fault(PARENT))):
            raise UserError(
                f"Cannot resume: {checkpoints.path(PARENT)}, which holds the --from model, is damaged ({fault}). "
                "Restore it, or start with another --output."
            )
        weights = ranks.on_main(lambda: checkpoints.mean_weights([PARENT])) if is_resumed else {}
        if ranks.rank < ranks.count - 1:
            return None
        parent = copy.deepcopy(model).to(ranks.accelerator.device)
        copy_weights(weights, parent)
        return Replay(parent, tokenizer, list(self.mixture.tags.values()), limit, self.plan.recipe)

    def train(self) -> Outcome:
        """Starts or resumes the training of the model that the job is for."""
        ranks, plan, mixture, checkpoints = self.ranks, self.plan, self.mixture, self.folder.checkpoints
        recipe, step = plan.recipe, ranks.on_main(lambda: checkpoints.newest_whole(ranks.say))

        def find_tokenizer() -> PreTrainedTokenizerBase:
            if step:
                return load_tokenizer(checkpoints.path(step))
            if self.tokenizer is not None:
                return self.tokenizer
            kept, parent = plan.start.kept_tokenizer, plan.start.parent
            if kept is None:
                return mixture.tokenizer(recipe.model.vocab_size)
            if kept.is_fast:  # Marian's has a normaliser of its own
                give_rules(kept, parent.config)
                keep_marks_of([text for pair in mixture.sample() for text in pair], kept, parent.config.byte_characters)
            return kept

        tokenizer = ranks.on_main(find_tokenizer)
        release_freed_memory()
        pairs, corpus_report = ranks.on_all(lambda: mixture.tokens(tokenizer, recipe.optimisation))
        release_freed_memory()
        limit = _length_limit(plan, pairs)
        if (epoch := sum(count * weight for count, weight in pairs.parts)) > max(_LONGEST_EPOCH, 10 * len(pairs)):
            raise UserError(
                f"With these values of --weight an epoch has {epoch:,.0f} pairs, and the limit is {_LONGEST_EPOCH:,}; "
                "lower them all in proportion."
            )
        budget = budget_of(recipe, self.job.settings, pairs)
        recipe = plan.recipe = recipe.changed(max_steps=budget.updates, patience=budget.patience)
        tags = {tag for leading, mark in mixture.tag_ids(tokenizer) for tag in leading + mark}
        validator = Validator(mixture.validation, mixture.tags, tokenizer, limit, ranks)
        ranks.say("\n".join([*corpus_report, *mixture.validation_report()]))
        languages = list(dict.fromkeys(language for direction in plan.start.directions for language in direction))
        freeze = recipe.optimisation.freeze_embeddings
        vectors = ranks.on_main(lambda: starting_vectors(self.vector_files, tokenizer, pairs, languages, freeze))
        for line in vectors.report:
            ranks.say(line)

        model = build_model(plan, tokenizer, pairs, bool(step), ranks.accelerator.device)
        if (code := own_code(model)) and code.obstacle:
            ranks.say(f"The model's code cannot be saved, since {code.obstacle}. Only your own code will load it.")
        vectors.write_into(model.get_input_embeddings().weight)
        progress = ranks.on_main(lambda: checkpoints.progress(step)) if step else Progress()
        if step:
            copy_weights(ranks.on_main(lambda: checkpoints.mean_weights([step])), model)
        replay = self._replay(model, tokenizer, limit, bool(step)) if recipe.optimisation.replay_weight else None
        updater = Updater(model, recipe, ranks.accelerator, vectors.frozen, replay)
        if step:
            updater.restore(ranks.on_main(lambda: checkpoints.optimizer_state(step)))
            ranks.say(
                f"Resuming from {checkpoints.path(step)}{'; --from is not used again' * bool(self.job.start_from)}."
            )
        ranks.say(
            f"Training {model.num_parameters():,} parameters with {len(tokenizer):,} tokens, in "
            f"{str(updater.dtype).removeprefix('torch.')} on {ranks.count} x {model.device.type}."
        )

        if budget.announcement:
            ranks.say(budget.announcement)
        ranks.on_main(lambda: self.folder.record(self.identity, self.job.start_from))
        ranks.on_main(lambda: mixture.write_records(self.folder.path))
        is_varied = recipe.optimisation.subword_dropout or recipe.optimisation.joined_fraction
        augmenter = Augmenter(recipe, merge_parts(tokenizer), tags, full_stops(tokenizer), limit) if is_varied else None
        logs = ranks.on_all(
            lambda: (
                MainLogs(self.folder.path, progress.step, self.job.report_to, recipe.flat())
                if ranks.is_main
                else Logs()
            )
        )
        callbacks = Callbacks(self.job.callbacks, recipe, self.folder.path, model, tokenizer, ranks.is_main)
        loop = Loop(updater, pairs, augmenter, validator, checkpoints, logs, progress, self.stages, callbacks)
        try:
            with contextlib.closing(logs), naming_failures(self.folder.path):
                if plan.start.fine_tunes and not step:
                    loop.record_parent()
                reason = loop.run(budget.name)
                report = finish(loop, self.folder, self.job, mixture)
        except OSError as error:
            kept = f" The checkpoint of update {loop.saved_step:,} is intact." if loop.saved_step else ""
            raise OSError(
                f"{described(error).rstrip('.')}.{kept} Mend that, then run the same command again."
            ) from error
        model.load_state_dict(loop.model.state_dict())  # these differ with a moving average
        model.config, model.generation_config = loop.model.config, loop.model.generation_config
        report = f"The run ended after update {progress.step:,}: {reason}.\n{report}"
        return Outcome(report, model.eval(), tokenizer, time.monotonic() - loop.clock_zero)


def _outline(model: Any) -> str | None:
    """Of a user's own model. Its first weights are no part of this, since a script draws them anew each time."""
    if model is None:
        return None
    kinds = (
        [model] if isinstance(model, type) else [type(own) for _, own in model.named_modules(remove_duplicate=False)]
    )
    return hashlib.sha256(" ".join(kind.__name__ for kind in kinds).encode()).hexdigest()


def _length_limit(plan: Plan, pairs: TokenPairs) -> int:
    ceiling, longest = plan.length_ceiling, max(pairs.source.lengths.max(), pairs.target.lengths.max())
    if ceiling and longest > ceiling:
        raise UserError(
            f"The corpus has a sentence of {longest:,} tokens, but max_learned_positions is {ceiling:,}; "
            "raise it, or drop such pairs with --max-length."
        )
    return ceiling or MAX_SENTENCE_TOKENS
