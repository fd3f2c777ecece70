// The four ways to take a sentence through the decoder.
#pragma once

#include <functional>

#include "sentence.h"

namespace engine {

struct Hypothesis {
  std::vector<int32_t> tokens;
  double log_probability, score;
};

// Section 6.1, by the rules of Beam in beam.py.
class BeamSearch : public Sentence {
 public:
  BeamSearch(Tokens source_, const Settings& settings_, Index vocab_size, Index bound,
             std::vector<Hypothesis>& finished)
      : Sentence(source_, settings_), vocab_size_(vocab_size), bound_(bound), finished_(finished) {
    extend(-1, settings.start_token);
  }

  void advance(const Scores* scores, Index first, Index count) override {
    // Each prefix has one way to end, so twice the beam size leaves enough that go on.
    find_best(scores, first, count, 2 * settings.beam_size);
    if (best_.empty()) throw NotFinite();
    const Index length = prefixes[first].length + 1;
    Index going_on = 0;
    double likeliest = best_[0].log_probability;
    for (Index rank = 0; rank < size_of(best_) && going_on < settings.beam_size; ++rank) {
      if (best_[rank].token != settings.end_token && length < bound_) {
        best_[going_on++] = best_[rank];
      } else if (rank < settings.beam_size) {
        finish(best_[rank], length);
      }
    }
    double to_beat = -INFINITY;
    if (size_of(finished_) == settings.n_best) to_beat = settings.beam_size == 1 ? INFINITY : finished_.back().score;
    // A log-probability only falls, so its best case is the kindest length penalty still in reach.
    const double kindest = length_penalty(settings.alpha > 0 ? bound_ : length + 1);
    if (!finished_.empty()) likeliest = std::max(likeliest, finished_[0].score * length_penalty(length));
    const Index needed = settings.n_best - size_of(finished_);
    for (Index i = 0; i < going_on && best_[i].log_probability / kindest > to_beat; ++i) {
      if (i >= needed && best_[i].log_probability < likeliest - settings.margin) break;
      extend(best_[i].parent, best_[i].token, best_[i].log_probability);
    }
  }

 private:
  static constexpr Index kGlance = 32;
  struct Candidate {
    float log_probability;
    Index parent, token;
  };

  double length_penalty(Index length) const { return std::pow((5.0 + length) / 6, settings.alpha); }

  void find_best(const Scores* scores, Index first, Index count, Index wanted) {
    best_.clear();
    const float margin = settings.n_best == 1 ? settings.margin : INFINITY;
    float to_enter = -INFINITY;
    for (Index parent = first; parent < first + count; ++parent, ++scores) {
      const float *logits = scores->logits, shift = prefixes[parent].log_probability - scores->normalizer;
      for (Index start = 0; start < vocab_size_; start += kGlance) {
        if (scores->chunks[start / kChunk].greatest + shift <= to_enter) {
          start = round_up(start + 1, kChunk) - kGlance;
          continue;
        }
        int entering = 0;  // counting is done in vectors
        const Index end = std::min(start + kGlance, vocab_size_);
        for (Index token = start; token < end; ++token) entering += logits[token] + shift > to_enter;
        for (Index token = start; entering && token < end; ++token) {
          const float total = logits[token] + shift;
          if (total <= to_enter || !allows(prefixes[parent], token)) continue;
          if (size_of(best_) < wanted) best_.emplace_back();
          Index place = size_of(best_) - 1;
          for (; place > 0 && best_[place - 1].log_probability < total; --place) best_[place] = best_[place - 1];
          best_[place] = {total, parent, token};
          to_enter = std::max(to_enter, best_[0].log_probability - margin);
          if (size_of(best_) == wanted) to_enter = std::max(to_enter, best_.back().log_probability);
        }
      }
    }
    while (!best_.empty() && best_.back().log_probability < best_[0].log_probability - margin) best_.pop_back();
  }

  void finish(const Candidate& last, Index length) {
    Hypothesis found{std::vector<int32_t>(length, last.token), last.log_probability,
                     last.log_probability / length_penalty(length)};
    for (const Prefix* prefix = &prefixes[last.parent]; prefix->length; prefix = &prefixes[prefix->parent]) {
      found.tokens[prefix->length - 1] = prefix->token;
    }
    const auto is_worse = [&](const Hypothesis& other) { return other.score < found.score; };
    const auto place = std::find_if(finished_.begin(), finished_.end(), is_worse);
    finished_.insert(place, std::move(found));
    if (size_of(finished_) > settings.n_best) finished_.pop_back();
  }

  const Index vocab_size_, bound_;
  std::vector<Hypothesis>& finished_;
  std::vector<Candidate> best_;
};

struct Head {
  Index layer, head;
};

// Follows a given translation, for each token's log-probability and the attention of some heads:
// (heads, target, source).
class ForcedPass : public Sentence {
 public:
  ForcedPass(Tokens source_, const Settings& settings_, Tokens target, const std::vector<Head>& heads, float* log_probs,
             float* attention)
      : Sentence(source_, settings_), target_(target), heads_(heads), log_probs_(log_probs), attention_(attention) {
    open_more();
  }

  void advance(const Scores* scores, Index first, Index count) override {
    for (Index i = first; i < first + count; ++i, ++scores) {
      log_probs_[i] = scores->logits[target_.ids[i]] - scores->normalizer;
    }
    open_more();
  }

  void keep_attention(Index layer, Index position, const Matrix& weights) override {
    for (Index i = 0; i < size_of(heads_); ++i) {
      if (heads_[i].layer != layer) continue;
      std::copy_n(weights[heads_[i].head], source.count, attention_ + (i * target_.count + position) * source.count);
    }
  }

 protected:
  static constexpr Index kTokensAtOnce = 16;

  void open_more() {
    for (Index i = decoded; i < std::min(decoded + kTokensAtOnce, target_.count); ++i) {
      extend(i - 1, i ? target_.ids[i - 1] : settings.start_token);
      prefixes[i].may_end |= i + 1 == target_.count;
    }
  }

 private:
  const Tokens target_;
  const std::vector<Head> heads_;
  float *const log_probs_, *const attention_;
};

// A forced pass for the decoder's states, (target, width), in place of the log-probabilities.
class StatePass : public ForcedPass {
 public:
  StatePass(Tokens source_, const Settings& settings_, Tokens target, float* states, Index width)
      : ForcedPass(source_, settings_, target, {}, nullptr, nullptr), states_(states), width_(width) {}

  bool needs_logits() const override { return false; }

  void advance(const Scores* scores, Index first, Index count) override {
    for (Index i = 0; i < count; ++i) std::copy_n(scores[i].state, width_, states_ + (first + i) * width_);
    open_more();
  }

 private:
  float* const states_;
  const Index width_;
};

// Leaves the choice to the caller, who gets the log-probabilities, (open prefixes, vocabulary), and gives the next
// prefixes as pairs of a parent among those and a token.
class SteeredSearch : public Sentence {
 public:
  using Steer = std::function<std::vector<std::pair<Index, Index>>(float* log_probs, Index count)>;

  SteeredSearch(Tokens source_, const Settings& settings_, Index vocab_size, Steer steer)
      : Sentence(source_, settings_), vocab_size_(vocab_size), steer_(std::move(steer)) {
    extend(-1, settings.start_token);
  }

  void advance(const Scores* scores, Index first, Index count) override {
    std::vector<float> log_probs(count * vocab_size_);
    for (Index i = 0; i < count; ++i) {
      float* row = &log_probs[i * vocab_size_];
      for (Index token = 0; token < vocab_size_; ++token) row[token] = scores[i].logits[token] - scores[i].normalizer;
      std::for_each_n(settings.banned.ids, settings.banned.count, [&](Index token) { row[token] = -INFINITY; });
      if (!prefixes[first + i].may_end) row[settings.end_token] = -INFINITY;
    }
    for (const auto& [parent, token] : steer_(log_probs.data(), count)) extend(first + parent, token);
  }

 private:
  const Index vocab_size_;
  const Steer steer_;
};

}  // namespace engine
