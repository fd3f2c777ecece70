"""The baselines in plain form: one sentence at a time, with no padding and no state. No code is the package's."""

import math

import torch
from reference import Reference
from torch.nn import functional as F


class PlainBaseline(Reference):
    def __init__(self, model):
        self.config, self.weights = model.config, dict(model.named_parameters())
        self.embedding = self.weights["encoder.embed_tokens.weight"]
        self.attention_weights = []

    def attend(self, queries, keys, values):
        self.attention_weights.append((queries @ keys.T).softmax(-1))
        return self.attention_weights[-1] @ values


class PlainRecurrent(PlainBaseline):
    def cell(self, name, x, hidden, cell):
        """`name` has {} where the name of a weight goes."""
        of_input, of_state = (
            self.weights[name.format(f"weight_{kind}")] @ vector + self.weights[name.format(f"bias_{kind}")]
            for kind, vector in (("ih", x), ("hh", hidden))
        )
        if self.config.cell == "lstm":
            enter, keep, candidate, show = (of_input + of_state).chunk(4)
            cell = keep.sigmoid() * cell + enter.sigmoid() * candidate.tanh()
            return show.sigmoid() * cell.tanh(), cell
        reset, keep, _ = (of_input + of_state).sigmoid().chunk(3)
        candidate = (of_input.chunk(3)[2] + reset * of_state.chunk(3)[2]).tanh()
        return keep * hidden + (1 - keep) * candidate, None

    def read(self, name, inputs):
        state, outputs = [inputs.new_zeros(self.config.d_hidden // 2)] * 2, []
        for x in inputs:
            state = self.cell(name + ".{}_l0", x, *state)
            outputs.append(state[0])
        return torch.stack(outputs)

    def encode(self, source):
        x = self.embedding[source] * math.sqrt(self.config.d_model)
        for layer in range(self.config.encoder_layers):
            leftward = self.read(f"encoder.leftward.{layer}", x.flip(0)).flip(0)
            x = torch.cat([self.read(f"encoder.rightward.{layer}", x), leftward], 1)
        return x

    def decode(self, memory, prefix):
        half, outputs = self.config.d_hidden // 2, []
        context = torch.cat([memory[-1, :half], memory[0, half:]])
        states = [(first.tanh(), first) for first in self.linear("decoder.bridge", context).split(2 * half)]
        for embedding in self.embedding[prefix] * math.sqrt(self.config.d_model):
            x = torch.cat([embedding, context])
            for layer in range(self.config.decoder_layers):
                states[layer] = self.cell(f"decoder.cells.{layer}.{{}}", x, *states[layer])
                x = states[layer][0]
            if self.config.attention:
                context = self.attend(x, memory @ self.weights["decoder.key_proj.weight"].T, memory)
            outputs.append(self.linear("decoder.readout", torch.cat([x, context, embedding])))
        return torch.stack(outputs) @ self.embedding.T


class PlainConvolutional(PlainBaseline):
    def embed(self, stack, tokens):
        positions = self.weights[f"{stack}.positions.weight"][: len(tokens)]
        return (self.embedding[tokens] + positions) * math.sqrt(self.config.d_model)

    def gated(self, name, x, left, right):
        kernel = self.weights[f"{name}.weight"].unflatten(1, (self.config.kernel_size, -1)).mT
        value, gate = F.conv1d(F.pad(x.T, (left, right)), kernel, self.weights[f"{name}.bias"]).T.chunk(2, 1)
        return value * gate.sigmoid()

    def encode(self, source):
        embedded, margin = self.embed("encoder", source), self.config.kernel_size // 2
        x = self.linear("encoder.widen", embedded)
        for layer in range(self.config.encoder_layers):
            x = (x + self.gated(f"encoder.convolutions.{layer}", x, margin, margin)) / math.sqrt(2)
        keys = self.linear("encoder.narrow", x)
        return keys, (keys + embedded) / math.sqrt(2)

    def decode(self, memory, prefix):
        embedded = self.embed("decoder", prefix)
        x = self.linear("decoder.widen", embedded)
        for layer in range(self.config.decoder_layers):
            name = f"decoder.layers.{layer}"
            hidden = self.gated(f"{name}.convolution", x, self.config.kernel_size - 1, 0)
            queries = (self.linear(f"{name}.query_proj", hidden) + embedded) / math.sqrt(2)
            context = self.attend(queries / math.sqrt(self.config.d_model), *memory)
            x = (x + (hidden + self.linear(f"{name}.out_proj", context)) / math.sqrt(2)) / math.sqrt(2)
        return self.linear("decoder.narrow", x) @ self.embedding.T
