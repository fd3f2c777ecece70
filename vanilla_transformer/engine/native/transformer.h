// The forward pass of modeling_vanilla.py. The tokens of all sentences are the rows of one matrix, with no padding.
#pragma once

#include <complex>

#include "model.h"
#include "sentence.h"
#include "team.h"

namespace engine {

using Batch = std::vector<Sentence*>;

// Holds the working memory of one batch at a time.
class Transformer {
 public:
  Transformer(const Model& model, Team& team)
      : model_(model),
        shape_(model.shape),
        kernels_(model.kernels),
        team_(team),
        heads_{shape_.num_heads, shape_.d_k, shape_.d_v, shape_.attention_scale},
        query_width_(heads_.count * heads_.d_k),
        cache_width_(heads_.count * (heads_.d_k + heads_.d_v)),
        weights_(team.size()) {}

  // Gives each sentence its `memory`.
  void encode(const Batch& batch) {
    rows_.clear();
    for (Sentence* sentence : batch) {
      const Index first = size_of(rows_), count = sentence->source.count;
      for (Index i = 0; i < count; ++i) rows_.push_back({sentence, sentence->source.ids[i], i, first, count});
      sentence->memory.reshape(shape_.decoder_layers * count, cache_width_);
      for (Index i = 0; i < count; ++i) sentence->memory_rows.push_back(sentence->memory[i]);
    }
    embed(model_.source_embeddings(), model_.encoder.learned_positions);
    visible_.resize(rows_.size());
    for (const EncoderLayer& layer : model_.encoder.layers) {
      begin(layer.self_attn);
      for (Index row = 0; row < x_.rows(); ++row) visible_[row] = inner_[row];
      attend([&](const Row& row) { return Context{&visible_[row.first_visible], row.visible, query_width_}; });
      finish(layer.self_attn, attended_);
      feed_forward(layer);
    }
    end_stack(model_.encoder.final_norm);
    for (Index layer = 0; layer < shape_.decoder_layers; ++layer) {
      project(model_.decoder.layers[layer].kv_proj, x_, inner_);
      team_.each(x_.rows(), kCopyCost * cache_width_, [&](Index i, Index) {
        std::copy_n(inner_[i], cache_width_, rows_[i].sentence->memory[layer * rows_[i].visible + rows_[i].position]);
      });
    }
  }

  // Scores what may follow each open prefix of each sentence.
  Scores* decode(const Batch& batch) {
    rows_.clear();
    visible_.clear();
    for (Sentence* sentence : batch) add_open_prefixes(*sentence);
    embed(model_.lm_head, model_.decoder.learned_positions);
    for (Index index = 0; index < shape_.decoder_layers; ++index) {
      const DecoderLayer& layer = model_.decoder.layers[index];
      const Index offset = index * cache_width_;
      begin(layer.self_attn);
      team_.each(x_.rows(), kCopyCost * cache_width_, [&](Index row, Index) {
        std::copy_n(inner_[row] + query_width_, cache_width_, rows_[row].cache + offset);
      });
      attend([&](const Row& row) { return Context{&visible_[row.first_visible], row.visible, offset}; });
      finish(layer.self_attn, attended_);

      begin(layer.source_attn);
      const auto source_of = [&](const Row& row) {
        const Sentence& s = *row.sentence;
        return Context{s.memory_rows.data(), s.source.count, index * s.source.count * s.memory.stride()};
      };
      attend(source_of, index);
      finish(layer.source_attn, attended_);
      feed_forward(layer);
    }
    end_stack(model_.decoder.final_norm);
    scores_.assign(rows_.size(), {});
    for (Index row = 0; row < x_.rows(); ++row) scores_[row].state = x_[row];
    if (batch.front()->needs_logits()) score();
    return scores_.data();
  }

 private:
  struct Row {
    Sentence* sentence;
    Index token, position, first_visible, visible;  // self-attention sees this stretch of `visible_`
    float* cache = nullptr;
    bool may_end = true;
  };
  // For a number that is touched once, in multiplications of a matrix product.
  static constexpr Index kCopyCost = 8;

  void add_open_prefixes(Sentence& sentence) {
    const Matrix& cache = sentence.caches.emplace_back(sentence.open(), shape_.decoder_layers * cache_width_);
    for (Index i = 0; i < sentence.open(); ++i) {
      Prefix& prefix = sentence.prefixes[sentence.decoded + i];
      prefix.cache = cache[i];
      rows_.push_back(
          {&sentence, prefix.token, prefix.length, size_of(visible_), prefix.length + 1, cache[i], prefix.may_end});
      for (Index at = sentence.decoded + i; at >= 0; at = sentence.prefixes[at].parent) {
        visible_.push_back(sentence.prefixes[at].cache);  // attention does not mind the order
      }
    }
  }

  // Section 3.5.
  const float* sinusoids(Index position) {
    const Index d_model = shape_.d_model;
    if (turns_.empty()) {
      for (Index i = 0; i < d_model; i += 2) turns_.push_back(std::polar(1.0, std::pow(1e4, -double(i) / d_model)));
      phases_.assign(turns_.size(), 1);
    }
    while (size_of(sinusoids_) <= position * d_model) {
      for (Index i = 0; i < size_of(turns_); ++i) {
        sinusoids_.insert(sinusoids_.end(), {float(phases_[i].imag()), float(phases_[i].real())});
        phases_[i] *= turns_[i];
      }
    }
    return &sinusoids_[position * d_model];
  }

  void embed(const Linear& embeddings, const std::vector<float>& learned) {
    const Index d_model = shape_.d_model;
    Index longest = 0;
    x_.reshape(size_of(rows_), d_model);
    for (Index i = 0; i < x_.rows(); ++i) {
      const Index position = rows_[i].position;
      std::fill_n(x_[i], x_.stride(), 0.f);
      if (shape_.positions == Positions::sinusoidal) std::copy_n(sinusoids(position), d_model, x_[i]);
      if (shape_.positions == Positions::learned) std::copy_n(&learned[position * d_model], d_model, x_[i]);
      longest = std::max({longest, rows_[i].visible, rows_[i].sentence->source.count});
    }
    team_.each(x_.rows(), 16 * kCopyCost * d_model,
               [&](Index i, Index) { embeddings.add_row(rows_[i].token, shape_.embedding_scale, x_[i]); });
    for (Matrix& weights : weights_) weights.reshape(heads_.count, longest);
  }

  void prepare(const Linear& linear, const Matrix& x, Matrix& y) {
    y.reshape(x.rows(), linear.outputs);
    if (!shape_.int8) return;
    quantized_.bytes.reshape(x.rows(), x.columns());
    quantized_.rows.resize(x.rows());
    team_.each(x.rows(), kCopyCost * x.columns(), [&](Index row, Index) {
      quantized_.rows[row] = kernels_.quantize(x[row], x.columns(), quantized_.bytes[row]);
    });
  }

  void multiply(const Linear& linear, const Matrix& x, Index panel, const Matrix& y) const {
    shape_.int8 ? kernels_.multiply_bytes(quantized_, linear, panel, y) : kernels_.multiply(x, linear, panel, y);
  }

  // With few rows, reading the weights costs more than using them.
  Index column_cost(const Matrix& x) const {
    return std::max<Index>(x.rows(), 4) * x.columns() / (shape_.int8 ? 4 : 1);
  }

  void project(const Linear& linear, const Matrix& x, Matrix& y) {
    prepare(linear, x, y);
    team_.each(linear.panels(), linear.width * column_cost(x),
               [&](Index panel, Index) { multiply(linear, x, panel, y); });
  }

  // Only the decoder's attention to the source names its layer.
  template <class ContextOf>
  void attend(const ContextOf& context_of, Index layer = -1) {
    attended_.reshape(x_.rows(), heads_.count * heads_.d_v);
    team_.each(x_.rows(), 4 * weights_[0].columns() * cache_width_, [&](Index i, Index member) {
      const Context context = context_of(rows_[i]);
      const Matrix& weights = weights_[member];
      kernels_.attend(inner_[i], context, heads_, weights, attended_[i]);
      if (layer >= 0) rows_[i].sentence->keep_attention(layer, rows_[i].position, weights);
    });
  }

  void add_and_normalize(const Matrix& x, const Matrix& y, const Norm& norm) {
    team_.each(x.rows(), kCopyCost * shape_.d_model, [&](Index i, Index) {
      kernels_.add_and_normalize(x[i], y[i], norm.gain.data(), norm.bias.data(), x.columns(), shape_.layer_norm_eps);
    });
  }

  // Leaves `x_` as it is, for the residual connection.
  const Matrix& normalized(const Norm& norm) {
    y_.reshape(x_.rows(), shape_.d_model);
    std::fill_n(y_[0], y_.rows() * y_.stride(), 0.f);
    add_and_normalize(y_, x_, norm);
    return y_;
  }

  void begin(const Sublayer& sublayer) {
    project(sublayer.in, shape_.normalize_before ? normalized(sublayer.norm) : x_, inner_);
  }

  void finish(const Sublayer& sublayer, const Matrix& inner) {
    project(sublayer.out, inner, y_);
    if (!shape_.normalize_before) return add_and_normalize(x_, y_, sublayer.norm);
    for (Index i = 0; i < x_.rows(); ++i) std::transform(x_[i], x_[i] + x_.columns(), y_[i], x_[i], std::plus<>());
  }

  void end_stack(const std::optional<Norm>& norm) {
    if (norm) std::copy_n(normalized(*norm)[0], x_.rows() * x_.stride(), x_[0]);
  }

  void feed_forward(const EncoderLayer& layer) {
    begin(layer.feed_forward);
    finish(layer.feed_forward, inner_);
  }

  // With `renormalize`, the probability of forbidden tokens goes to the others.
  Summary summarize(Index row, Index first, Index end) const {
    const Settings& settings = rows_[row].sentence->settings;
    if (!settings.renormalize) return kernels_.summarize(logits_[row] + first, end - first);
    float allowed[kChunk];
    std::copy_n(logits_[row] + first, round_up(end - first, model_.lm_head.width), allowed);
    const auto hide = [&](Index token) {
      if (first <= token && token < end) allowed[token - first] = -1e30f;
    };
    std::for_each_n(settings.banned.ids, settings.banned.count, hide);
    if (!rows_[row].may_end) hide(settings.end_token);
    return kernels_.summarize(allowed, end - first);
  }

  void score() {
    const Linear& head = model_.lm_head;
    prepare(head, x_, logits_);
    summaries_.reshape(x_.rows(), parts_in(head.outputs, kChunk));
    team_.each(summaries_.columns(), kChunk * column_cost(x_), [&](Index chunk, Index) {
      const Index first = chunk * kChunk, end = std::min(first + kChunk, head.outputs);
      for (Index panel = first / head.width; panel * head.width < end; ++panel) multiply(head, x_, panel, logits_);
      for (Index row = 0; row < x_.rows(); ++row) summaries_[row][chunk] = summarize(row, first, end);
    });
    for (Index row = 0; row < x_.rows(); ++row) {
      const Summary *first = summaries_[row], *end = first + summaries_.columns();
      float greatest = -INFINITY, sum = 0;
      for (const Summary* chunk = first; chunk < end; ++chunk) greatest = std::max(greatest, chunk->greatest);
      for (const Summary* chunk = first; chunk < end; ++chunk) sum += chunk->sum * std::exp(chunk->greatest - greatest);
      scores_[row] = {x_[row], logits_[row], summaries_[row], greatest + std::log(sum)};
      if (!std::isfinite(scores_[row].normalizer)) throw NotFinite();
    }
  }

  const Model& model_;
  const Shape& shape_;
  const Kernels& kernels_;
  Team& team_;
  const Heads heads_;
  const Index query_width_, cache_width_;
  std::vector<Row> rows_;
  std::vector<const float*> visible_;
  std::vector<std::complex<double>> turns_, phases_;  // each position turns each wave by the same angle
  std::vector<float> sinusoids_;
  Matrix x_, inner_, attended_, y_, logits_;
  Quantized quantized_;
  std::vector<Matrix> weights_;  // of attention, for each member of the team
  Rows<Summary> summaries_;
  std::vector<Scores> scores_;
};

}  // namespace engine
