"""Trains the byte-pair vocabulary that source and target share (section 5.1)."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from tokenizers.normalizers import Normalizer
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from vanilla_transformer.errors import UserError
from vanilla_transformer.hub.loading import load_tokenizer
from vanilla_transformer.io.pairs import Pair
from vanilla_transformer.io.vocabulary import target_vocabulary
from vanilla_transformer.spelling.rules import fitted_rules
from vanilla_transformer.spelling.stored import TargetEncoder, bare_copy, normaliser_with

PAD, BOS, EOS, UNK = SPECIAL_TOKENS = ("<pad>", "<s>", "</s>", "<unk>")
BYTE_TOKENS = tuple(f"<0x{byte:02X}>" for byte in range(256))
MIN_VOCAB_SIZE = 300
MAX_TOKENS = 1024
# More pairs than this hardly change the merges.
SAMPLE_PAIRS = 500_000
# A word, a digit or a punctuation mark, with the space before it. Spaces stay themselves: a stand-in such
# as "▁" would be lost where the text itself has one. No merge can spell a special token or a byte token.
_PIECE = r"[ '’]?[\p{L}\p{M}]{1,64}| ?\S|\s"


def _pipeline(model: models.BPE, rules: Sequence[Normalizer] = ()) -> Tokenizer:
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = normaliser_with(rules)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(_PIECE), behavior="isolated")
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)])
    return tokenizer


def _alphabet(texts: Sequence[str], size: int) -> list[str]:
    """The commonest characters. The library's own choice breaks ties differently in each process."""
    counts: Counter[str] = Counter(" ")
    for text in texts:
        counts.update(text)
    return sorted(counts, key=lambda character: (character != " ", -counts[character], character))[:size]


def train_tokenizer(pairs: Sequence[Pair], vocab_size: int, tags: Sequence[str] = ()) -> PreTrainedTokenizerFast:
    """At most `vocab_size` tokens; a small corpus runs out of merges sooner. Each of the `tags` is one of them."""
    if vocab_size < MIN_VOCAB_SIZE:
        raise UserError(f"vocab_size must be at least {MIN_VOCAB_SIZE}: bytes and special tokens alone take 260.")
    sources, targets = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    rules = fitted_rules(sources, targets)
    # The model will read normalised sources, and write the targets as they are.
    normalised = map(normalizers.Sequence(rules).normalize_str, sources)
    texts = [old if old == new else new for old, new in zip(sources, normalised, strict=True)] + targets  # no copies
    learned_size = vocab_size - len(SPECIAL_TOKENS) - len(BYTE_TOKENS) - len(tags)
    alphabet = _alphabet(texts, max(learned_size // 2, min(learned_size, 100)))
    trainer = trainers.BpeTrainer(
        vocab_size=learned_size,
        min_frequency=2,
        initial_alphabet=alphabet,
        limit_alphabet=len(alphabet),
        show_progress=False,
    )
    draft = _pipeline(models.BPE())
    draft.train_from_iterator(texts, trainer)
    learned = json.loads(draft.to_str())["model"]

    tokens = [*SPECIAL_TOKENS, *BYTE_TOKENS, *sorted(learned["vocab"], key=learned["vocab"].get), *tags]
    vocab = {token: index for index, token in enumerate(tokens)}
    merges = [(left, right) for left, right in learned["merges"]]
    tokenizer = _pipeline(models.BPE(vocab, merges, unk_token=UNK, byte_fallback=True), rules)
    tokenizer.add_tokens([AddedToken(tag, normalized=False) for tag in tags])
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"$A {EOS}", pair=f"$A $B {EOS}", special_tokens=[(EOS, vocab[EOS])]
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        pad_token=PAD,
        bos_token=BOS,
        eos_token=EOS,
        unk_token=UNK,
        model_max_length=MAX_TOKENS,
        model_input_names=["input_ids", "attention_mask"],
        clean_up_tokenization_spaces=False,
        split_special_tokens=True,  # "</s>" in a user's text is text
    )


def own_tokenizer(given: str | PreTrainedTokenizerBase, tags: Iterable[str]) -> PreTrainedTokenizerBase:
    """The user's, if it has all that a model of ours needs."""
    tokenizer = load_tokenizer(given) if isinstance(given, str) else given
    if not getattr(tokenizer, "is_fast", False):
        raise UserError("--tokenizer takes one of transformers' fast tokenizers, which has a tokenizer.json.")
    if tokenizer.pad_token_id in (None, tokenizer.eos_token_id):
        raise UserError("The --tokenizer needs a pad_token, and another than its eos_token.")
    if tokenizer("")["input_ids"] != [tokenizer.eos_token_id]:
        raise UserError("The --tokenizer must end each text with its eos_token and add no other, as T5's does.")
    if missing := sorted(set(tags) - set(tokenizer.get_vocab())):
        raise UserError(f"The --tokenizer needs a token for each target language: {', '.join(missing)}.")
    return tokenizer


class PairEncoder:
    """Token ids for both sides. `fingerprint` changes whenever they could."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self.tokenizer, self._encode_targets = tokenizer, TargetEncoder(tokenizer)
        self.engine = bare_copy(tokenizer, keeps_rules=True) if tokenizer.is_fast else None  # alone, it is faster
        if self.engine:
            self.fingerprint = self.engine.to_str()
        else:  # Marian's, with a SentencePiece model for each side
            models = [side.serialized_model_proto().hex() for side in (tokenizer.spm_source, tokenizer.spm_target)]
            self.fingerprint = json.dumps([tokenizer.get_vocab(), target_vocabulary(tokenizer), models], sort_keys=True)

    def encode(self, pairs: Sequence[Pair]) -> tuple[list[list[int]], list[list[int]]]:
        sources, targets = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        if self.engine:
            return [encoding.ids for encoding in self.engine.encode_batch_fast(sources)], self._encode_targets(targets)
        return self.tokenizer(sources, verbose=False)["input_ids"], self._encode_targets(targets)


def merge_parts(tokenizer: PreTrainedTokenizerBase) -> np.ndarray:
    """(vocabulary, 2): the two tokens that each token was merged from, or -1."""
    model = json.loads(tokenizer.backend_tokenizer.to_str())["model"] if tokenizer.is_fast else {}
    vocab, parts = tokenizer.get_vocab(), np.full((len(tokenizer), 2), -1)
    for left, right in reversed(model.get("merges", [])):  # of several ways to a token, the earliest is the usual one
        parts[vocab[left + right]] = vocab[left], vocab[right]
    return parts


def full_stops(tokenizer: PreTrainedTokenizerBase) -> set[int]:
    return {index for token, index in tokenizer.get_vocab().items() if token.strip(" ▁") in (".", "。", "।")}
