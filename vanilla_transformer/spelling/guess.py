"""Rules for a model that has none: an imported one, or one that was stored before tokenizers had them."""

from collections import Counter
from typing import TYPE_CHECKING

from tokenizers.normalizers import Normalizer

from ..io.languages import base_language
from ..io.vocabulary import Alphabet, Tokenizer
from .rules import APOSTROPHE, ELLIPSIS, SPACE_BEFORE_MARK, needed_marks, rules
from .stored import store_rules, stored_rules

if TYPE_CHECKING:
    from ..model.translation_config import TranslationConfig


def guessed_rules(tokenizer: Tokenizer, alphabet: Alphabet, source_lang: str | None) -> list[Normalizer]:
    """The vocabulary is the evidence: a common character is part of more tokens than a rare one."""
    text = " ".join(sorted(tokenizer.get_vocab()))
    counts = Counter(text + alphabet.byte_characters)
    has_straight_quotes = counts['"'] >= max(counts["”"], counts["„"])
    unwanted = "‘‛´" + "“”„‟" * has_straight_quotes
    known = [c for c, _ in counts.most_common() if c not in unwanted and alphabet.knows(c)]
    if has_straight_quotes:
        known.insert(0, '"')

    # A model of well-set French may know its marks after no other space than a no-break one.
    is_french = base_language(source_lang) == "fr"
    spaces = [*(space for space in "\xa0\u202f" if is_french and space in known), " "]
    forms = {SPACE_BEFORE_MARK: min(spaces, key=lambda space: len(alphabet.ids(f"a{space}?")))}
    forms[APOSTROPHE] = max("'’", key=counts.__getitem__)
    if "…" not in known:
        forms[ELLIPSIS] = ELLIPSIS.plain
    return rules(text, known, needed_marks(known), forms)


def give_rules(tokenizer: Tokenizer, config: "TranslationConfig") -> None:
    """Puts the guess into a tokenizer of ours that has no rules, before it goes into a new folder."""
    if stored_rules(tokenizer) == []:
        alphabet = Alphabet(tokenizer, config.byte_characters, config.rare_characters)
        store_rules(tokenizer, guessed_rules(tokenizer, alphabet, config.source_lang))
