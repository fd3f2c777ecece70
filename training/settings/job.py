"""What a run was asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vanilla_transformer.errors import UserError
from vanilla_transformer.io.directions import Direction, narrowed
from vanilla_transformer.io.languages import closeness, require_languages

if TYPE_CHECKING:
    from accelerate.tracking import GeneralTracker
    from transformers import PreTrainedTokenizerBase, TrainerCallback


@dataclass(frozen=True)
class Job:
    """`settings` are fields of `Recipe`, `preset` or `method`. `model` is the user's own, or its class."""

    train: Sequence[Any]
    output: Path
    valid: Sequence[Any] = ()
    source_lang: str | None = None
    target_lang: str | None = None
    columns: tuple[str, ...] = ()
    weights: Sequence[float] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    start_from: str | None = None
    embeddings: Sequence[Path] = ()
    directions: Sequence[str] = ()
    monolingual: Sequence[Path] = ()
    model: Any = None
    teacher: str | None = None
    tokenizer: "str | PreTrainedTokenizerBase | None" = None
    report_to: Sequence["str | GeneralTracker"] = ()
    callbacks: Sequence["TrainerCallback"] = ()

    def directions_after(self, known: Sequence[Direction], usual_target: str | None = None) -> list[Direction]:
        """`known` are those of the model that the run starts from, which serve where the user gave none.

        Of several, those into that model's `usual_target` serve, if it has one.
        """
        if self.directions and (self.source_lang or self.target_lang):
            raise UserError("--direction takes the place of --source-lang and --target-lang; give one or the other.")
        if self.directions:
            asked = list(map(_parsed, self.directions))
        elif self.source_lang and self.target_lang:
            asked = [(self.source_lang, self.target_lang)]
        else:
            given = self.source_lang, self.target_lang
            fitting = narrowed(known, given[0], given[1] or usual_target)
            asked = [require_languages(given[0] or own[0], given[1] or own[1]) for own in fitting or known]
        if not known[1:] and not asked[1:]:
            return asked
        # One spelling for each language, since its tag is spelt like it.
        spellings = [language for own in [*(known if known[1:] else ()), *asked] for language in own]
        first = {one: next(other for other in spellings if closeness(other, one) > 1) for one in spellings}
        return list(dict.fromkeys((first[source], first[target]) for source, target in asked))


def _parsed(direction: str) -> Direction:
    sides = [side.strip() for side in direction.split(":")]
    if len(sides) != 2 or not all(sides):
        raise UserError(f"A direction is two languages with a colon between them, as in en:de, not {direction!r}.")
    return sides[0], sides[1]
