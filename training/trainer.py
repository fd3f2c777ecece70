"""A training run from start to end. Only the main process touches the output folder."""

import contextlib
import time
from typing import Any

from transformers import PreTrainedTokenizerBase

from vanilla_transformer.errors import UserError
from vanilla_transformer.hub.loading import load_tokenizer
from vanilla_transformer.machine.allocator import keep_freed_memory

from .corpus.batching import TokenPairs
from .corpus.embeddings import file_digests, open_vector_files, starting_vectors
from .corpus.prepare import MAX_SENTENCE_TOKENS, Preparation
from .corpus.sources import open_corpus
from .job import Blueprint, Job
from .optim.updates import Updater
from .run.checkpoints import Progress, copy_weights
from .run.finish import finish
from .run.folder import RunFolder
from .run.logs import Logs, MainLogs
from .run.loop import Loop
from .run.ranks import Ranks
from .run.validation import Validator


def train(job: Job, ranks: Ranks, started: float | None = None) -> str:
    """Start or resume `job`, and give its closing report. `started` is a `time.monotonic()`."""
    started = time.monotonic() if started is None else started
    blueprint, folder = ranks.on_all(lambda: Blueprint(job)), RunFolder(job.output)
    checkpoints = folder.checkpoints
    vector_files = ranks.on_main(lambda: open_vector_files(job.embeddings, blueprint.recipe.model.d_model))
    preparation = ranks.on_all(lambda: _open_corpora(job, blueprint, ranks))
    with contextlib.ExitStack() as stack:
        ranks.on_main(lambda: stack.enter_context(folder.claimed()))
        characters = ranks.on_main(lambda: preparation.characters() if blueprint.is_fast else 0)
        if characters and blueprint.is_fast:  # machines may disagree about the method, which is refused below
            blueprint.fit(characters)
        recipe, identity = blueprint.recipe, _shared_identity(blueprint, preparation, ranks)
        identity["the --embeddings"] = ranks.on_main(lambda: file_digests(vector_files)) or None
        ranks.on_main(lambda: folder.require_same_run(identity))
        step = ranks.on_main(lambda: checkpoints.newest_whole(ranks.say))
        for remark in blueprint.remarks():
            ranks.say(remark)

        def find_tokenizer() -> PreTrainedTokenizerBase:
            if step:
                return load_tokenizer(checkpoints.path(step))
            return blueprint.parent_tokenizer or preparation.tokenizer(recipe.model.vocab_size)

        tokenizer = ranks.on_main(find_tokenizer)
        pairs, corpus_report = ranks.on_all(lambda: preparation.tokens(tokenizer, blueprint.weights))
        validator = Validator(preparation.validation, tokenizer, _length_limit(blueprint, pairs), ranks)
        ranks.say("\n".join([*corpus_report, *_validation_report(preparation)]))
        languages, freeze = blueprint.selection.languages, recipe.optimisation.freeze_embeddings
        vectors = ranks.on_main(lambda: starting_vectors(vector_files, tokenizer, pairs, languages, freeze))
        for line in vectors.report:
            ranks.say(line)

        model = blueprint.first_model(tokenizer, pairs.source)
        vectors.write_into(model.get_input_embeddings().weight)
        progress = ranks.on_main(lambda: checkpoints.progress(step)) if step else Progress()
        if step:
            copy_weights(ranks.on_main(lambda: checkpoints.mean_weights([step])), model)
        updater = Updater(model, recipe, ranks.accelerator, vectors.frozen)
        if step:
            updater.restore(ranks.on_main(lambda: checkpoints.optimizer_state(step)))
            ranks.say(f"Resuming from {checkpoints.path(step)}.")
        ranks.say(
            f"Training {model.num_parameters():,} parameters with {len(tokenizer):,} tokens, in "
            f"{str(updater.dtype).removeprefix('torch.')} on {ranks.count} x {model.device.type}."
        )

        ranks.on_main(lambda: folder.record(identity))
        logs = ranks.on_all(lambda: MainLogs(folder.path, progress.step) if ranks.is_main else Logs())
        stack.callback(logs.close)
        keep_freed_memory()
        loop = Loop(updater, pairs, validator, checkpoints, logs, progress, started)
        try:
            reason = loop.run()
            report = finish(loop, folder, job)
            return f"The run ended after update {progress.step:,}: {reason}.\n{report}"
        except OSError as error:
            kept = f" The checkpoint of update {loop.saved_step:,} is intact." if loop.saved_step else ""
            raise OSError(f"{str(error).rstrip('.')}.{kept} Mend that, then run the same command again.") from error


def _open_corpora(job: Job, blueprint: Blueprint, ranks: Ranks) -> Preparation:
    selection = blueprint.selection
    corpora = [open_corpus(spec, selection) for spec in job.train]
    valid = open_corpus(job.valid, selection, "valid") if job.valid else None
    return Preparation(corpora, valid, selection, blueprint.recipe, quiet=not ranks.is_main)


def _shared_identity(blueprint: Blueprint, preparation: Preparation, ranks: Ranks) -> dict[str, Any]:
    """All that decides the weights. Names that start with "the" stand for checksums."""
    selection = blueprint.selection
    identity = {
        "the training corpus": [corpus.digest for corpus in preparation.corpora],
        "the validation corpus": preparation.valid and preparation.valid.digest,
        "the --from model": blueprint.parent_digest,
        "--source-lang": selection.source_lang,
        "--target-lang": selection.target_lang,
        "--columns": ",".join(selection.columns),
        "--weight": blueprint.weights,
        **{name: value for name, value in blueprint.recipe.flat().items() if name not in vars(blueprint.recipe.run)},
    }
    # The processes must also agree on the adjustable settings, or they would wait for each other in vain.
    first, *others = ranks.gather({**identity, **blueprint.recipe.flat()})
    if differing := [name for name, value in first.items() if any(other[name] != value for other in others)]:
        raise UserError(f"The machines of this job disagree about {', '.join(differing)}.")
    return identity


def _length_limit(blueprint: Blueprint, pairs: TokenPairs) -> int:
    ceiling, longest = blueprint.length_ceiling, max(pairs.source.lengths.max(), pairs.target.lengths.max())
    if ceiling and longest > ceiling:
        raise UserError(
            f"The corpus has a sentence of {longest:,} tokens, but max_learned_positions is {ceiling:,}; "
            "raise it, or drop such pairs with --max-length."
        )
    return ceiling or MAX_SENTENCE_TOKENS


def _validation_report(preparation: Preparation) -> list[str]:
    origin = preparation.valid.name if preparation.valid else "the training corpus"
    remarks = [f"  {remark}" for remark in preparation.valid_report.remarks()]
    return [f"Validating on {len(preparation.validation):,} pairs from {origin}", *remarks]
