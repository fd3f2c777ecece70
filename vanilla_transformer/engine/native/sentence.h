// One sentence on its way through the decoder, and the scores that each step gives it.
#pragma once

#include <functional>
#include <stdexcept>

#include "kernels.h"

namespace engine {

constexpr Index kChunk = 4 * kWidestPanel;  // logits are summarised in chunks, while they are still in the cache

struct Tokens {
  const int32_t* ids;
  Index count;
};

// As SearchSettings in beam.py.
struct Settings {
  Index start_token, end_token, beam_size, n_best, min_tokens;
  double alpha, margin;
  bool renormalize;
  Tokens banned;
};

struct NotFinite {};

// The decoder's output for one prefix.
struct Scores {
  const float* state;  // what the output layer has read
  float* logits;
  Summary* chunks;
  float normalizer;  // a logit less this is a log-probability
};

// Prefixes form a tree, in which each keeps the keys and values of its last token. So beams share what they have in
// common, and nothing is ever reordered.
struct Prefix {
  Index token, parent, length;  // the root has the start token, parent -1 and length 0
  float log_probability;
  bool may_end;
  const float* cache = nullptr;
};

class Sentence {
 public:
  Sentence(Tokens source_, const Settings& settings_) : source(source_), settings(settings_) {}
  virtual ~Sentence() = default;

  // Takes the scores of the open prefixes, which start at `first`, and adds the next. With none, the sentence is done.
  virtual void advance(const Scores* scores, Index first, Index count) = 0;
  // Takes one layer's attention to the source at one position: (heads, source tokens).
  virtual void keep_attention(Index /* layer */, Index /* position */, const Matrix&) {}

  // Without this, the output layer is skipped, and the scores have only their states.
  virtual bool needs_logits() const { return true; }

  Index open() const { return size_of(prefixes) - decoded; }

  bool allows(const Prefix& prefix, Index token) const {
    const auto [banned, count] = settings.banned;
    return (prefix.may_end || token != settings.end_token) &&
           std::find(banned, banned + count, token) == banned + count;
  }

  const Tokens source;
  const Settings& settings;
  std::vector<Prefix> prefixes;
  Index decoded = 0;
  Matrix memory;  // the source's keys and values: (layers * tokens, heads * (d_k + d_v))
  std::vector<const float*> memory_rows;
  std::function<void(Scores*, Index first, Index count)> vote;  // if set, it changes the scores before `advance`
  std::vector<Matrix> caches;                                   // one for each step

 protected:
  void extend(Index parent, Index token, float log_probability = 0) {
    const Index length = parent < 0 ? 0 : prefixes[parent].length + 1;
    prefixes.push_back({token, parent, length, log_probability, length >= settings.min_tokens});
  }
};

}  // namespace engine
