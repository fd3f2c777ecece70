// The weights of modeling_vanilla.py, packed once for the kernels. Nothing changes them, so all threads share them.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "kernels.h"

namespace engine {

enum class Positions { none, sinusoidal, learned };

// From config.json. `source_vocab_size` is 0 if both sides share their embeddings.
struct Shape {
  Index vocab_size, source_vocab_size, d_model, d_ff, num_heads, d_k, d_v, encoder_layers, decoder_layers;
  Index max_learned_positions;
  Positions positions;
  Activation activation;
  float attention_scale, embedding_scale, layer_norm_eps;
  bool normalize_before, output_bias, int8;
};

struct Loader {
  // The tensor of this name, with `columns` 0 for a vector. It is valid until the next call.
  std::function<const float*(const std::string& name, Index rows, Index columns)> read;
  const Shape& shape;
  const Kernels& kernels;

  std::vector<float> padded(const std::string& name, Index count) const {
    const float* values = read(name, count, 0);
    std::vector<float> vector(values, values + count);
    vector.resize(round_up(count, kWidestPanel));
    return vector;
  }
};

struct Linear : Weights {
  Index outputs, inputs, width;

  // An empty name stands for no bias.
  Linear(const Loader& loader, const std::string& weight_name, const std::string& bias_name, Index outputs_,
         Index inputs_)
      : outputs(outputs_), inputs(inputs_), width(loader.kernels.panel_width) {
    if (!bias_name.empty()) bias = loader.padded(bias_name, outputs);
    const float* weight = loader.read(weight_name, outputs, inputs);
    bias.resize(panels() * width);
    loader.shape.int8 ? pack_bytes(weight) : pack_floats(weight);
  }
  Linear(const Loader& loader, const std::string& name, Index outputs_, Index inputs_)
      : Linear(loader, name + ".weight", name + ".bias", outputs_, inputs_) {}

  Index panels() const { return parts_in(outputs, width); }

  // Section 3.4: the embeddings are the rows of the output projection.
  void add_row(Index row, float scale, float* x) const {
    if (floats.rows()) {
      const float* column = floats[row / width] + row % width;
      for (Index i = 0; i < inputs; ++i) x[i] += column[i * width] * scale;
    } else {
      const int8_t* column = bytes[row / width] + row % width * 4;
      for (Index i = 0; i < inputs; ++i) x[i] += column[byte_place(i)] * (scales[row] * scale);
    }
  }

 private:
  Index byte_place(Index input) const { return (input & ~3) * width + (input & 3); }

  void pack_floats(const float* weight) {
    floats.reshape(panels(), inputs * width);
    for (Index panel = 0; panel < panels(); ++panel) {
      for (Index i = 0; i < inputs; ++i) {
        for (Index column = 0, row = panel * width; column < width; ++column, ++row) {
          floats[panel][i * width + column] = row < outputs ? weight[row * inputs + i] : 0;
        }
      }
    }
  }

  void pack_bytes(const float* weight) {
    bytes.reshape(panels(), round_up(inputs, 4) * width);
    std::fill_n(bytes[0], bytes.rows() * bytes.stride(), 0);
    scales.resize(bias.size());
    sums.resize(bias.size());
    for (Index row = 0; row < outputs; ++row, weight += inputs) {
      int32_t largest = 0, bits, sum = 0;  // as integers, magnitudes compare faster, and NaN is the largest
      for (Index i = 0; i < inputs; ++i) {
        std::memcpy(&bits, weight + i, 4);
        largest = std::max(largest, bits & INT32_MAX);
      }
      std::memcpy(&scales[row], &largest, 4);
      scales[row] = scales[row] / 127 + 1e-30f;
      const float inverse = 1 / scales[row];
      int8_t* column = bytes[row / width] + row % width * 4;
      for (Index i = 0; i < inputs && std::isfinite(scales[row]); ++i) {
        sum += column[byte_place(i)] = int8_t(int(weight[i] * inverse + 128.5f) - 128);
      }
      sums[row] = sum;
    }
  }
};

struct Norm {
  std::vector<float> gain, bias;
  Norm(const Loader& loader, const std::string& sublayer)
      : gain(loader.padded(sublayer + "_layer_norm.weight", loader.shape.d_model)),
        bias(loader.padded(sublayer + "_layer_norm.bias", loader.shape.d_model)) {}
};

// Attention and the feed-forward network both project their input, work on it, and project the result back.
struct Sublayer {
  Linear in, out;
  Norm norm;
  Sublayer(const Loader& loader, const std::string& name, const char* in_name, Index in_width, const char* out_name,
           Index out_width)
      : in(loader, name + in_name, in_width, loader.shape.d_model),
        out(loader, name + out_name, loader.shape.d_model, out_width),
        norm(loader, name) {}
};

struct EncoderLayer {
  Sublayer self_attn, feed_forward;
  EncoderLayer(const Loader& loader, const Shape& s, const std::string& name)
      : self_attn(loader, name + ".self_attn", ".qkv_proj", s.num_heads * (2 * s.d_k + s.d_v), ".out_proj",
                  s.num_heads * s.d_v),
        feed_forward(loader, name + ".feed_forward", ".fc1", s.d_ff, ".fc2", s.d_ff) {
    feed_forward.in.activation = s.activation;
  }
};

struct DecoderLayer : EncoderLayer {
  Sublayer source_attn;
  Linear kv_proj;
  DecoderLayer(const Loader& loader, const Shape& s, const std::string& name)
      : EncoderLayer(loader, s, name),
        source_attn(loader, name + ".source_attn", ".q_proj", s.num_heads * s.d_k, ".out_proj", s.num_heads * s.d_v),
        kv_proj(loader, name + ".source_attn.kv_proj", s.num_heads * (s.d_k + s.d_v), s.d_model) {}
};

template <class Layer>
struct Stack {
  std::vector<Layer> layers;
  std::vector<float> learned_positions;
  std::optional<Norm> final_norm;
  Stack(const Loader& loader, const Shape& s, const std::string& name, Index count) {
    for (Index i = 0; i < count; ++i) layers.emplace_back(loader, s, name + ".layers." + std::to_string(i));
    if (s.normalize_before) final_norm.emplace(loader, name + ".final");
    if (s.positions != Positions::learned) return;
    const float* table = loader.read(name + ".positions.learned.weight", s.max_learned_positions, s.d_model);
    learned_positions.assign(table, table + s.max_learned_positions * s.d_model);
  }
};

struct Model {
  const Shape shape;
  const Kernels& kernels;
  Stack<EncoderLayer> encoder;
  Stack<DecoderLayer> decoder;
  Linear lm_head;
  std::optional<Linear> own_source_embeddings;

  explicit Model(const Loader& loader)
      : shape(loader.shape),
        kernels(loader.kernels),
        encoder(loader, shape, "encoder", shape.encoder_layers),
        decoder(loader, shape, "decoder", shape.decoder_layers),
        lm_head(loader, "lm_head.weight", shape.output_bias ? "lm_head.bias" : "", shape.vocab_size, shape.d_model) {
    std::fill(lm_head.bias.begin() + shape.vocab_size, lm_head.bias.end(), -INFINITY);  // padding is no token
    if (shape.source_vocab_size) {
      own_source_embeddings.emplace(loader, "encoder.embed_tokens.weight", "", shape.source_vocab_size, shape.d_model);
    }
  }

  const Linear& source_embeddings() const { return own_source_embeddings ? *own_source_embeddings : lm_head; }
};

}  // namespace engine
