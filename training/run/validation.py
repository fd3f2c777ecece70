"""Loss, and BLEU as `translate --beam-size 1` gives it. Each process takes its share of the validation set."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from vanilla_transformer.errors import UserError
from vanilla_transformer.io.pairs import Pair
from vanilla_transformer.model.translation_model import TranslationModel
from vanilla_transformer.text.translator import Translator

from ..corpus.batching import Sentences, TokenPairs
from ..corpus.tokenizer import PairEncoder
from ..metrics import bleu_for
from ..optim.updates import SummedLoss
from .ranks import Ranks

_BATCH_SENTENCES = 128
_BATCH_TOKENS = 2000


@dataclass(frozen=True)
class Scores:
    loss: float
    bleu: float
    translations: list[str]

    @property
    def standing(self) -> tuple[float, float]:
        """Higher is better. The loss decides while BLEU is still 0."""
        return self.bleu, -self.loss

    def as_event(self) -> dict[str, float]:
        return {"valid_loss": self.loss, "valid_bleu": self.bleu, "valid_sentences": len(self.translations)}


class Validator:
    def __init__(self, pairs: Sequence[Pair], tokenizer: PreTrainedTokenizerBase, limit: int, ranks: Ranks) -> None:
        self.pairs, self.tokenizer, self.ranks = pairs, tokenizer, ranks
        sources, targets = PairEncoder(tokenizer).encode(pairs)
        self.tokens = TokenPairs(Sentences.of(sources), Sentences.of(targets))
        lengths = np.maximum(self.tokens.source.lengths, self.tokens.target.lengths)
        if lengths.max() > limit:
            raise UserError(
                f"The validation pair that starts {pairs[lengths.argmax()].source[:40]!r} has {lengths.max():,} "
                f"tokens, and the limit is {limit:,}; split or remove it."
            )
        self.share = np.argsort(lengths, kind="stable")[ranks.rank :: ranks.count]

    def validate(self, model: TranslationModel) -> Scores:
        shares = self.ranks.gather(self.ranks.on_all(lambda: self._score_share(model.eval())))
        by_row = {row: text for _, texts in shares for row, text in texts.items()}
        translations = [by_row[row] for row in range(len(self.pairs))]
        bleu = bleu_for(model.config.target_lang).corpus_score(translations, [[pair.target for pair in self.pairs]])
        return Scores(sum(loss for loss, _ in shares) / int(self.tokens.target.lengths.sum()), bleu.score, translations)

    @torch.no_grad()
    def _score_share(self, model: TranslationModel) -> tuple[float, dict[int, str]]:
        summed_loss = SummedLoss(model)
        loss = sum(
            float(summed_loss(self.tokens.micro_batch(rows, model.config.pad_token_id), 0.0, torch.float32))
            for rows in self.tokens.cut(self.share, _BATCH_TOKENS)
        )
        rows = self.share.tolist()
        translator = Translator(model, self.tokenizer, beam_size=1, batch_size=_BATCH_SENTENCES)
        results = translator.translate_with_details(self.pairs[row].source for row in rows)
        return loss, {row: result.translations[0].text for row, result in zip(rows, results, strict=True)}
