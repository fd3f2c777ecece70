"""The slow, plain Transformer and beam search, written from the paper. It shares no code with the package.

It takes one sentence at a time, so it has no padding, no batch and no cache.
"""

import math

import torch


class Reference:
    def __init__(self, model):
        self.config, self.weights = model.config, dict(model.named_parameters())
        self.embedding = self.weights["encoder.embed_tokens.weight"]
        self.heads = self.config.num_heads
        self.d_k = self.config.d_k or self.config.d_model // self.heads
        self.d_v = self.config.d_v or self.config.d_model // self.heads
        self.attention_weights = {}

    def linear(self, name, x):
        return x @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]

    def norm(self, name, x):
        centred = x - x.mean(-1, keepdim=True)
        normal = centred / (centred.pow(2).mean(-1, keepdim=True) + self.config.layer_norm_eps).sqrt()
        return normal * self.weights[f"{name}_layer_norm.weight"] + self.weights[f"{name}_layer_norm.bias"]

    def add_and_norm(self, name, x, sublayer, *arguments):
        if self.config.normalize_before:
            return x + sublayer(name, self.norm(name, x), *arguments)
        return self.norm(name, x + sublayer(name, x, *arguments))

    def embed(self, stack, tokens):
        """Sections 3.4 and 3.5."""
        d_model = self.config.d_model
        if self.config.position_encoding == "learned":
            positions = self.weights[f"{stack}.positions.learned.weight"][: len(tokens)]
        elif self.config.position_encoding == "none":
            positions = 0
        else:
            rows = [
                [(math.cos if i % 2 else math.sin)(pos / 10000 ** (2 * (i // 2) / d_model)) for i in range(d_model)]
                for pos in range(len(tokens))
            ]
            positions = torch.tensor(rows, dtype=self.embedding.dtype)
        return self.embedding[tokens] * math.sqrt(d_model) + positions

    def multi_head(self, name, queries, keys, values, masked=False):
        """Equation 1, one head at a time."""
        heads, self.attention_weights[name] = [], []
        for q, k, v in zip(queries.split(self.d_k, 1), keys.split(self.d_k, 1), values.split(self.d_v, 1), strict=True):
            scores = q @ k.T / (math.sqrt(self.d_k) if self.config.scale_attention else 1)
            if masked:
                scores = scores + torch.full_like(scores, -math.inf).triu(1)
            self.attention_weights[name].append(scores.softmax(1))
            heads.append(scores.softmax(1) @ v)
        return self.linear(f"{name}.out_proj", torch.cat(heads, 1))

    def self_attention(self, name, x, masked):
        sizes = [self.heads * self.d_k, self.heads * self.d_k, self.heads * self.d_v]
        return self.multi_head(name, *self.linear(f"{name}.qkv_proj", x).split(sizes, 1), masked)

    def source_attention(self, name, x, memory):
        keys, values = self.linear(f"{name}.kv_proj", memory).split([self.heads * self.d_k, self.heads * self.d_v], 1)
        return self.multi_head(name, self.linear(f"{name}.q_proj", x), keys, values)

    def feed_forward(self, name, x):
        """Equation 2."""
        return self.linear(f"{name}.fc2", self.linear(f"{name}.fc1", x).clamp(min=0))

    def encode(self, source):
        x = self.embed("encoder", source)
        for layer in range(self.config.encoder_layers):
            x = self.add_and_norm(f"encoder.layers.{layer}.self_attn", x, self.self_attention, False)
            x = self.add_and_norm(f"encoder.layers.{layer}.feed_forward", x, self.feed_forward)
        return self.norm("encoder.final", x) if self.config.normalize_before else x

    def decode(self, memory, prefix):
        """Logits, (len(prefix), vocab)."""
        x = self.embed("decoder", prefix)
        for layer in range(self.config.decoder_layers):
            x = self.add_and_norm(f"decoder.layers.{layer}.self_attn", x, self.self_attention, True)
            x = self.add_and_norm(f"decoder.layers.{layer}.source_attn", x, self.source_attention, memory)
            x = self.add_and_norm(f"decoder.layers.{layer}.feed_forward", x, self.feed_forward)
        return (self.norm("decoder.final", x) if self.config.normalize_before else x) @ self.embedding.T

    def logits(self, source, target):
        return self.decode(self.encode(source), [self.config.decoder_start_token_id, *target[:-1]])

    def loss(self, sources, targets, smoothing=0.0):
        """Section 5.4: the mean over all target tokens."""
        total = 0
        for source, target in zip(sources, targets, strict=True):
            log_probs = self.logits(source, target).log_softmax(1)
            wanted = torch.full_like(log_probs, smoothing / self.config.vocab_size)
            wanted[range(len(target)), target] += 1 - smoothing
            total = total - (wanted * log_probs).sum()
        return total / sum(map(len, targets))

    @torch.no_grad()
    def search(self, source, beam_size, alpha, bound):
        memory, start = self.encode(source), self.config.decoder_start_token_id

        def next_log_probs(tokens):
            return self.decode(memory, [start, *tokens])[-1].log_softmax(0).tolist()

        return beam_search(next_log_probs, self.config.eos_token_id, beam_size, alpha, bound)


def beam_search(next_log_probs, end, beam_size, alpha, bound):
    """All finished (score, tokens), best first. Only greedy search stops before the bound."""
    beams, finished = [(0.0, [])], []
    for length in range(1, bound + 1):
        extended = [
            (total + log_prob, [*tokens, token])
            for total, tokens in beams
            for token, log_prob in enumerate(next_log_probs(tokens))
        ]
        extended.sort(key=lambda candidate: -candidate[0])
        for total, tokens in extended[:beam_size]:
            if tokens[-1] == end or length == bound:
                finished.append((total / ((5 + length) / 6) ** alpha, tokens))
        if beam_size == 1 and finished:
            break
        beams = [candidate for candidate in extended if candidate[1][-1] != end][:beam_size]
    return sorted(finished, key=lambda hypothesis: -hypothesis[0])
