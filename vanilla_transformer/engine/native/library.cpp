// The C functions that binding.py calls. Those for decoding check every id and length. No exception leaves them.
#include <cstdio>

#include "scheduler.h"
#include "search.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))

namespace engine {

constexpr Index kLongestText = 8192, kMessageSize = 200;
enum Status { done, refused, not_finite, out_of_memory, stopped, failed };

template <class Work>
Status guarded(char* message, const Work& work) try {
  work();
  return done;
} catch (const NotFinite&) {
  return not_finite;
} catch (const Stopped&) {
  return stopped;
} catch (const std::bad_alloc&) {
  return out_of_memory;
} catch (const std::exception& error) {
  std::snprintf(message, kMessageSize, "%s", error.what());
  return dynamic_cast<const std::invalid_argument*>(&error) ? refused : failed;
}

void require_within(Index value, Index least, Index most, const char* what) {
  if (least <= value && value <= most) return;
  throw std::invalid_argument(what + (" must be from " + std::to_string(least)) + " to " + std::to_string(most) +
                              ", but is " + std::to_string(value) + ".");
}

Index ceiling(const Shape& shape, Index otherwise) {
  return shape.positions == Positions::learned ? shape.max_learned_positions : otherwise;
}

void require_ids(Tokens tokens, Index vocab_size, Index least = 0) {
  std::for_each_n(tokens.ids, tokens.count, [&](Index id) { require_within(id, least, vocab_size - 1, "A token id"); });
}

void require_text(const Shape& shape, Tokens text, Index vocab_size, Index longest) {
  require_within(text.count, 1, ceiling(shape, longest), "The number of tokens in a text");
  require_ids(text, vocab_size);
}

void run(const Model& model, Job& job, const Settings& settings, const Scheduler::Begin& begin) {
  require_within(std::min(job.batch_size, job.threads), 1, INT32_MAX, "The batch size and the number of threads");
  require_within(settings.beam_size, 1, INT32_MAX, "The beam size");
  require_within(settings.n_best, 1, settings.beam_size, "The number of translations");
  for (Index id : {settings.start_token, settings.end_token}) {
    require_within(id, 0, model.shape.vocab_size - 1, "The start and end token");
  }
  require_ids(settings.banned, model.shape.vocab_size);
  for (Index i = 0; i < job.count; ++i) {
    require_text(model.shape, job.sources[i], model.source_embeddings().outputs, kLongestText);
    if (job.datastores) require_ids(job.datastores[i].tokens, model.shape.vocab_size, kAbstains);
  }
  const auto with_votes = [&](Index i) {
    std::unique_ptr<Sentence> sentence = begin(i);
    if (job.datastores && job.datastores[i].tokens.count) {
      const auto voter = std::make_shared<Voter>(model, job.datastores[i]);
      sentence->vote = [voter, own = sentence.get()](auto... arguments) { voter->vote(*own, arguments...); };
    }
    return sentence;
  };
  Scheduler(model, job, with_votes).run();
}

// Raised whenever a signature or a struct here changes, so that an old build is never called.
EXPORTED int engine_version() { return 5; }

EXPORTED const char* engine_kernels(Index rank) {
  const auto usable = usable_kernels();
  return rank < size_of(usable) ? usable[rank]->name : nullptr;
}

// A callback fails by giving null, or a count below 0.
using Read = const float* (*)(const char* name, Index rows, Index columns);
using Steer = Index (*)(Index sentence, float* log_probs, Index count, Index* parents_and_tokens);

EXPORTED Status engine_load(char* message, const Shape* shape, Index kernels, Read read, Model** model) {
  const auto read_or_stop = [&](const std::string& name, Index rows, Index columns) {
    if (const float* values = read(name.c_str(), rows, columns)) return values;
    throw Stopped();
  };
  return guarded(message, [&] { *model = new Model({read_or_stop, *shape, *usable_kernels().at(kernels)}); });
}

EXPORTED void engine_free(Model* model) { delete model; }

// `results` is (sentences, n_best, width). Each row gets a length, a log-probability, a score and the tokens.
EXPORTED Status engine_search(char* message, const Model* model, Job* job, const Settings* settings,
                              const Index* bounds, double* results, Index width) {
  return guarded(message, [&] {
    std::vector<std::vector<Hypothesis>> found(job->count);
    run(*model, *job, *settings, [&](Index i) {
      require_within(bounds[i], 1, ceiling(model->shape, width - 3), "The length limit");
      return std::make_unique<BeamSearch>(job->sources[i], *settings, model->shape.vocab_size, bounds[i], found[i]);
    });
    for (Index i = 0; i < job->count; ++i) {
      double* row = results + i * settings->n_best * width;
      for (const auto& [tokens, total, score] : found[i]) {
        row[0] = tokens.size(), row[1] = total, row[2] = score;
        std::copy(tokens.begin(), tokens.end(), row + 3);
        row += width;
      }
    }
  });
}

// Each of the `outputs` gets the log-probabilities of its target or, with `for_states`, the decoder's states.
EXPORTED Status engine_force(char* message, const Model* model, Job* job, const Settings* settings,
                             const Tokens* targets, const Head* wanted, Index count, float* const* outputs,
                             float* const* attention, bool for_states) {
  return guarded(message, [&] {
    const std::vector<Head> heads(wanted, wanted + count);
    for (const auto& [layer, head] : heads) {
      require_within(layer, 0, model->shape.decoder_layers - 1, "A layer");
      require_within(head, 0, model->shape.num_heads - 1, "A head");
    }
    run(*model, *job, *settings, [&](Index i) -> std::unique_ptr<Sentence> {
      require_text(model->shape, targets[i], model->shape.vocab_size, 2 * kLongestText);
      const Tokens source = job->sources[i], target = targets[i];
      if (!for_states) return std::make_unique<ForcedPass>(source, *settings, target, heads, outputs[i], attention[i]);
      return std::make_unique<StatePass>(source, *settings, target, outputs[i], model->shape.d_model);
    });
  });
}

EXPORTED Status engine_steer(char* message, const Model* model, Job* job, const Settings* settings, Steer steer) {
  const Shape& shape = model->shape;
  const auto begin = [&](Index i) {
    auto choose = [&, i, length = Index(0)](float* log_probs, Index count) mutable {
      std::vector<Index> pairs(2 * settings->beam_size);
      const Index chosen = steer(i, log_probs, count, pairs.data());
      if (chosen < 0) throw Stopped();
      if (chosen) require_within(++length, 0, ceiling(shape, PTRDIFF_MAX) - 1, "A position");
      std::vector<std::pair<Index, Index>> next;
      for (Index j = 0; j < chosen; ++j) {
        require_within(pairs.at(2 * j), 0, count - 1, "A parent");
        require_within(pairs.at(2 * j + 1), 0, shape.vocab_size - 1, "A token id");
        next.emplace_back(pairs[2 * j], pairs[2 * j + 1]);
      }
      return next;
    };
    return std::make_unique<SteeredSearch>(job->sources[i], *settings, shape.vocab_size, choose);
  };
  return guarded(message, [&] { run(*model, *job, *settings, begin); });
}

// Each thread of torch's own pool calls one of the following. They trust their caller with the shapes.
template <class Job>
void take_part(Job* job, void (*Kernels::*kernel)(Job&)) try {
  (usable_kernels()[job->work.kernels]->*kernel)(*job);
} catch (const std::bad_alloc&) {
  job->work.is_out_of_memory = true;
}

EXPORTED void engine_train_attention(AttentionWork* job) { take_part(job, &Kernels::train_attention); }
EXPORTED void engine_train_residual(ResidualWork* job) { take_part(job, &Kernels::train_residual); }
EXPORTED void engine_train_softmax(SoftmaxWork* job) { take_part(job, &Kernels::train_softmax); }

}  // namespace engine
