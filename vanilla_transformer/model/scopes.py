"""Attention scopes for whole sentences: training, scoring, and the stock `generate()` with its cache."""

from torch import Tensor
from transformers import EncoderDecoderCache

from .attention import SelfAttention, SourceAttention, causal_mask
from .packing import Packing


def key_mask(real: Tensor | None) -> Tensor | None:
    """(batch, keys) -> (batch, 1, 1, keys), True where a query may look."""
    return None if real is None else real[:, None, None, :]


class BatchScope:
    """Spreads packed rows into a padded batch for the attention product alone.

    Args:
        own: The packing of the rows that ask.
        source: The packing of the encoder's rows. Giving it makes this the decoder's scope, where
            a position sees only earlier ones.
        visible: (batch, keys), True at the positions that self-attention may look at.
        cache: Keys and values of earlier calls, which this call extends.
        record: Whether to collect attention weights in `self_weights` and `source_weights`.
    """

    def __init__(
        self,
        own: Packing,
        source: Packing | None = None,
        visible: Tensor | None = None,
        cache: EncoderDecoderCache | None = None,
        record: bool = False,
    ) -> None:
        self.own, self.source, self.cache = own, source, cache
        self.mask = key_mask(visible)
        self.self_weights: list[Tensor] | None = [] if record else None
        self.source_weights: list[Tensor] | None = [] if record else None

    def attend_to_self(self, attention: SelfAttention, qkv: Tensor) -> Tensor:
        q, k, v = attention.split_qkv(self.own.spread(qkv))
        if self.cache is not None:
            k, v = self.cache.self_attention_cache.update(k, v, attention.layer_index)
        mask, causal = self.mask, self.source is not None and q.shape[2] > 1
        if causal and (mask is not None or k.shape[2] != q.shape[2]):
            earlier = causal_mask(q.shape[2], k.shape[2], q.device)
            mask, causal = earlier if mask is None else mask & earlier, False
        return self.own.pack(attention.attend(q, k, v, mask, causal, self.self_weights))

    def attend_to_source(self, attention: SourceAttention, queries: Tensor, memory: Tensor) -> Tensor:
        assert self.source is not None
        layer = attention.layer_index
        if self.cache is not None and self.cache.is_updated.get(layer):
            stored = self.cache.cross_attention_cache.layers[layer]
            k, v = stored.keys, stored.values
        else:
            k, v = attention.split_kv(self.source.spread(attention.kv_proj(memory)))
            if self.cache is not None:
                self.cache.cross_attention_cache.update(k, v, layer)
                self.cache.is_updated[layer] = True
        (q,) = attention.split_heads(self.own.spread(queries), attention.d_k)
        return self.own.pack(attention.attend(q, k, v, key_mask(self.source.real), record=self.source_weights))
