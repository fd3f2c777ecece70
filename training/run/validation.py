"""Loss, and BLEU and chrF as `translate --beam-size 1` gives them. Each process takes its share of the pairs."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from vanilla_transformer.decoding.alignment_heads import choose_heads
from vanilla_transformer.decoding.options import SearchOptions
from vanilla_transformer.errors import UserError
from vanilla_transformer.io.directions import Direction, name_of
from vanilla_transformer.io.pairs import Pair
from vanilla_transformer.model.pipeline_translation import segments_of
from vanilla_transformer.model.sentences import join_text
from vanilla_transformer.model.translation_model import TranslationModel
from vanilla_transformer.translator import Translator

from ..corpus.batching import Sentences, TokenPairs
from ..corpus.tokenizer import PairEncoder
from ..evaluation.metrics import score
from ..optim.updates import SummedLoss
from .ranks import Ranks

_BATCH_SENTENCES = 128
_BATCH_TOKENS = 2000
_WEAK_BLEU = 15


@dataclass(frozen=True)
class Scores:
    """BLEU and chrF are means over the directions. `by_direction` has what `score` gives for each, by its name."""

    loss: float
    bleu: float
    chrf: float
    translations: list[str]
    by_direction: dict[str, dict[str, Any]] = field(default_factory=dict)
    length_ratio: float = 1.0  # the characters of the translations, over those of their references

    def standing(self, select_by: str) -> tuple[float, float]:
        """Higher is better. The loss decides while the score is still 0."""
        return getattr(self, select_by), -self.loss

    @property
    def is_weak(self) -> bool:
        """Only so weak a model may do better by a consensus of samples than by a beam."""
        return self.bleu < _WEAK_BLEU

    def as_event(self) -> dict[str, float]:
        event = {"loss": self.loss, "bleu": self.bleu, "chrf": self.chrf, "sentences": len(self.translations)}
        for name, scores in self.by_direction.items() if len(self.by_direction) > 1 else ():
            event |= {f"{metric}/{name}": scores[metric] for metric in ("bleu", "chrf")}
        return {f"valid_{name}": value for name, value in event.items()}

    def __str__(self) -> str:
        each = [f"{name} {own['bleu']:.1f}, {own['chrf']:.1f}" for name, own in self.by_direction.items()]
        return f"loss {self.loss:.3f}, BLEU {self.bleu:.1f}, chrF {self.chrf:.1f}" + f" ({'; '.join(each)})" * (
            len(each) > 1
        )


class Validator:
    """`tags` are by target language, and `limit` is the most tokens that a side may have."""

    def __init__(
        self,
        sets: dict[Direction, list[Pair]],
        tags: dict[str, str],
        tokenizer: PreTrainedTokenizerBase,
        limit: int,
        ranks: Ranks,
    ) -> None:
        self.sets, self.tags, self.tokenizer, self.ranks = sets, tags, tokenizer, ranks
        self.pairs = [pair for pairs in sets.values() for pair in pairs]
        tagged = [Pair(tags.get(own[1], "") + source, target) for own in sets for source, target in sets[own]]
        sources, targets = PairEncoder(tokenizer).encode(tagged)
        self.tokens = TokenPairs(Sentences.of(sources), Sentences.of(targets))
        lengths = np.maximum(self.tokens.source.lengths, self.tokens.target.lengths)
        if lengths.max() > limit:
            raise UserError(
                f"The validation pair that starts {self.pairs[lengths.argmax()].source[:40]!r} has {lengths.max():,} "
                f"tokens, and the limit is {limit:,}; split or remove it."
            )
        self.share = np.argsort(lengths, kind="stable")[ranks.rank :: ranks.count]

    def validate(self, model: TranslationModel) -> Scores:
        loss = sum(self.ranks.gather(self.ranks.on_all(lambda: self._loss_of_share(model.eval()))))
        return self.searched(model, SearchOptions(beam_size=1), loss=loss / int(self.tokens.target.lengths.sum()))

    def searched(self, model: TranslationModel, options: SearchOptions, every: int = 1, loss: float = 0.0) -> Scores:
        """With these options, on every so many pairs."""
        translator = Translator(model, self.tokenizer).searching_with(replace(options, batch_size=_BATCH_SENTENCES))
        return self._scores(
            lambda direction, texts: translator.for_corpus(*direction).translate_quietly(texts), every, loss
        )

    def record_alignment_heads(self, model: TranslationModel) -> None:
        """Puts into the config the heads that link words best."""
        if model.config.attends_to_source:
            loaded = Translator(model, self.tokenizer).search.model
            heads = choose_heads(loaded, min(self.tags.values(), default=""))
            model.config.alignment_heads = list(map(list, heads))

    def as_shipped(self, model: TranslationModel) -> Scores:
        """What the saved pipeline gives where the package is absent. The engine gives the same in less time."""
        options = SearchOptions(consensus_samples=0, batch_size=_BATCH_SENTENCES)
        translator = Translator(model, self.tokenizer, raw=True).searching_with(options)

        def translate(direction: Direction, texts: Sequence[str]) -> list[str]:
            cut = [segments_of(text, model.config, self.tokenizer, direction[0]) for text in texts]
            found = iter(
                translator.for_corpus(*direction).translate_quietly(one for segments, _ in cut for one in segments)
            )
            return [join_text([next(found) for _ in segments], gaps, direction[1]) for segments, gaps in cut]

        return self._scores(translate)

    def _scores(
        self, translate: Callable[[Direction, Sequence[str]], list[str]], every: int = 1, loss: float = 0.0
    ) -> Scores:
        translations, by_direction, wanted = [], {}, 0
        for direction, pairs in self.sets.items():
            sources, references = zip(*pairs[::every], strict=True)
            texts = self.ranks.shared_out(functools.partial(translate, direction), sources)
            by_direction[name_of(direction)] = score(texts, references, direction[1])
            translations += texts
            wanted += sum(map(len, references))
        bleu, chrf = (fmean(scores[metric] for scores in by_direction.values()) for metric in ("bleu", "chrf"))
        return Scores(loss, bleu, chrf, translations, by_direction, sum(map(len, translations)) / wanted)

    @torch.no_grad()
    def _loss_of_share(self, model: TranslationModel) -> float:
        summed_loss = SummedLoss(model)
        return sum(
            float(summed_loss(self.tokens.micro_batch(rows, model.config.pad_token_id), 0.0, torch.float32))
            for rows in self.tokens.cut(self.share, _BATCH_TOKENS)
        )
