// Lets a translation memory vote on the next token, as datastore.py describes.
#pragma once

#include <numeric>

#include "model.h"
#include "sentence.h"

namespace engine {

constexpr Index kAbstains = -1;

struct Datastore {
  const float *keys, *biases;
  Tokens tokens;
};

// Belongs to one sentence.
class Voter {
 public:
  Voter(const Model& model, const Datastore& store)
      : kernels_(model.kernels), tokens_(store.tokens), keys_(packed(model, store)) {}

  // Changes the scores of the sentence's open prefixes, which start at `first`.
  void vote(const Sentence& sentence, Scores* scores, Index first, Index count) {
    const Index width = keys_.inputs;
    states_.reshape(count, width);
    for (Index i = 0; i < count; ++i) {
      const float* state = scores[i].state;
      const float scale = 1 / std::max(std::sqrt(std::inner_product(state, state + width, state, 0.f)), 1e-12f);
      std::transform(state, state + width, states_[i], [&](float x) { return x * scale; });
    }
    log_weights_.reshape(count, tokens_.count);
    for (Index panel = 0; panel < keys_.panels(); ++panel) kernels_.multiply(states_, keys_, panel, log_weights_);
    for (Index i = 0; i < count; ++i) mix(sentence, sentence.prefixes[first + i], log_weights_[i], scores[i]);
  }

 private:
  static constexpr float kNegligible = -16;

  void mix(const Sentence& sentence, const Prefix& prefix, const float* log_weights, Scores& scores) const {
    float of_model = 1, total = 0;
    for (Index entry = 0; entry < tokens_.count; ++entry) {
      if (tokens_.ids[entry] == kAbstains) of_model += std::exp(log_weights[entry]);
    }
    for (Index entry = 0; entry < tokens_.count; ++entry) {
      const Index token = tokens_.ids[entry];
      if (log_weights[entry] < kNegligible || token == kAbstains || !sentence.allows(prefix, token)) continue;
      const float weight = std::exp(log_weights[entry]) / of_model;
      float &logit = scores.logits[token], &greatest = scores.chunks[token / kChunk].greatest;
      logit = scores.normalizer + std::log(std::exp(logit - scores.normalizer) + weight);
      greatest = std::max(greatest, logit);
      total += weight;
    }
    scores.normalizer += std::log1p(total);
  }

  // In floats, even for a model in bytes.
  static Linear packed(const Model& model, const Datastore& store) {
    Shape shape = model.shape;
    shape.int8 = false;
    const auto read = [&](const std::string&, Index, Index columns) { return columns ? store.keys : store.biases; };
    return Linear({read, shape, model.kernels}, "datastore", store.tokens.count, shape.d_model);
  }

  const Kernels& kernels_;
  const Tokens tokens_;
  const Linear keys_;
  Matrix states_, log_weights_;
};

}  // namespace engine
