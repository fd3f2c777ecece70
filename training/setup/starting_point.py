"""What a run starts from: nothing, a trained model, a teacher, or the user's own model. And what becomes of it."""

from typing import Any, NamedTuple

from transformers import PreTrainedTokenizerBase

from vanilla_transformer.convert.any_model import in_our_format
from vanilla_transformer.errors import UserError
from vanilla_transformer.hub.loading import load_model, load_tokenizer, weights_digest
from vanilla_transformer.io.directions import Direction, directions_of, tags_for
from vanilla_transformer.io.languages import base_language, closeness, is_language
from vanilla_transformer.model.modeling_vanilla import VanillaTransformerModel
from vanilla_transformer.model.translation_model import TranslationModel

from ..settings.architectures import ARCHITECTURES
from ..settings.job import Job
from ..settings.presets import PRESETS, STUDENT

DEPTHS = ("encoder_layers", "decoder_layers")


class Parent(NamedTuple):
    """The model that a run starts from. `digest` identifies its weights."""

    model: TranslationModel
    tokenizer: PreTrainedTokenizerBase
    digest: str


class StartingPoint:
    """`parent` gives the first weights, and `ready` is an object of the user's to train in place. Either may be None.

    `new_vocabulary` is that setting, or None where it is open. The run trains `directions`, and its model will have
    `model_directions`.
    """

    def __init__(self, job: Job, new_vocabulary: bool | None, parent: Parent | None = None) -> None:
        self.ready = job.model if isinstance(job.model, TranslationModel) else None
        self.parent: Any
        self.digest: str | None
        if parent and job.model is None:
            self.parent, self.parent_tokenizer, self.digest = parent
        else:
            self.parent, self.parent_tokenizer = self._load_parent(job)
            self.digest = weights_digest(self.parent) if self.parent and not self.ready else None
        self.known: list[Any] = directions_of(self.parent.config) if self.parent else [(None, None)]
        self.directions = job.directions_after(self.known, self.parent and self.parent.config.target_lang)
        self.student = self._student_settings(job.settings) if job.teacher else {}
        # A model of several directions keeps them all, even while it is tuned for one.
        together = list(dict.fromkeys([*(self.known if self.known[1:] else ()), *self.directions]))
        if self.parent and new_vocabulary is None:
            new_vocabulary = self._has_new_language() or self._lacks_a_tag(together)
        self.transfers = bool(self.parent and new_vocabulary)
        self.fine_tunes = bool(self.parent) and not self.transfers and not job.teacher
        self.kept_tokenizer = None if self.transfers else self.parent_tokenizer
        if self.kept_tokenizer and self._lacks_a_tag(together):
            raise UserError("The --from model has no tag for a target language; these directions need new_vocabulary.")
        self.model_directions: list[Direction] = together if self.kept_tokenizer else self.directions

    def _load_parent(self, job: Job) -> tuple[Any, Any]:
        is_class = isinstance(job.model, type) and issubclass(job.model, TranslationModel)
        if type(job.model).__module__.startswith("transformers_modules."):
            raise UserError("train cannot take a model that trust_remote_code loaded; load it with its own class.")
        if job.model is not None and not (self.ready or is_class):
            raise UserError(
                f"model takes a VanillaTransformerModel or a subclass, not {job.model!r:.60}; see start_from."
            )
        if job.model is not None and job.start_from:
            raise UserError("Give model or start_from; a model that from_pretrained has loaded is fine-tuned.")
        if self.ready is None:
            name = job.start_from or job.teacher
            return load_model(in_our_format(name)) if name else (None, None)
        if self.ready.name_or_path != str(job.output):  # else this run has had it before, as when a cell is run again
            self.ready._origin = self.ready.name_or_path
        folder = getattr(self.ready, "_origin", self.ready.name_or_path)
        return (self.ready, load_tokenizer(folder)) if folder else (None, None)

    def _has_new_language(self) -> bool:
        known, asked = ({base_language(one) for own in side for one in own} for side in (self.known, self.directions))
        # An imported model may name a group of languages, such as ROMANCE, that includes the one asked for.
        has_group = not self.parent_tokenizer.is_fast and any(one == "mul" or not is_language(one) for one in known)
        return all(known) and not has_group and not asked <= known

    def _lacks_a_tag(self, directions: list[Direction]) -> bool:
        return not set(tags_for(directions).values()) <= set(self.parent_tokenizer.get_vocab())

    def _student_settings(self, given: dict[str, Any]) -> dict[str, Any]:
        """A small teacher lends its shape. Where the student's fits that, it also starts from the teacher's weights."""
        config, names = self.parent.config, ARCHITECTURES["transformer"].shape
        is_small = isinstance(self.parent, VanillaTransformerModel) and config.d_model <= PRESETS["small"].model.d_model
        shape = {name: getattr(config, name) for name in names} if is_small and "preset" not in given else {}
        depth = min(STUDENT["decoder_layers"], max(1, config.decoder_layers // 2))
        own = {**shape, **STUDENT, "decoder_layers": depth, **given}
        if not shape or not all(
            own[name] in range(size + 1) if name in DEPTHS else own[name] == size for name, size in shape.items()
        ):
            self.parent = self.parent_tokenizer = None
        return own

    def remark(self) -> str | None:
        """If the parent is to learn a direction that it lacks."""
        is_known = [any(all(map(closeness, own, asked)) for own in self.known if all(own)) for asked in self.directions]
        if all(is_known) or not all(self.known[0]):
            return None
        before, after = (", ".join(map(" to ".join, side)) for side in (self.known, self.directions))
        return (
            f"The --from model translates {before}; it will learn {after}{', with a new vocabulary' * self.transfers}."
        )
