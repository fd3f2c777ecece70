// Keeps each thread's batch full: as sentences end, waiting ones take their places.
#pragma once

#include <future>
#include <mutex>
#include <numeric>

#include "datastore.h"
#include "transformer.h"

namespace engine {

struct Job {
  const Tokens* sources;
  Index count, batch_size, threads;
  std::atomic<int> stop;                  // the caller may set this at any time
  const Datastore* datastores = nullptr;  // one for each source, which may be empty
};

class Scheduler {
 public:
  using Begin = std::function<std::unique_ptr<Sentence>(Index)>;

  Scheduler(const Model& model, Job& job, Begin begin)
      : model_(model), job_(job), begin_(std::move(begin)), waiting_(job.count) {}

  // A thread with a batch of its own waits for nobody, but reads all the weights at each step. So threads form teams
  // when there are too few sentences to repay that.
  void run() {
    const Index least = model_.shape.d_model <= kNarrowModel ? 1 : kLeastBatch;
    const Index teams = std::clamp<Index>(job_.batch_size < least ? 1 : job_.count / least, 1, job_.threads);
    batch_size_ = std::min(job_.batch_size, parts_in(job_.count, teams));
    // The weights of so small a model stay in the cache, unless the keys and values of many sentences push them out.
    if (model_.shape.d_model <= kTinyModel) batch_size_ = std::min(batch_size_, kTinyBatch);
    std::iota(waiting_.begin(), waiting_.end(), 0);
    // The longest go first, so that the teams end together. Their first batches are dealt out like cards.
    std::stable_sort(waiting_.begin(), waiting_.end(), [&](Index a, Index b) { return length(a) > length(b); });
    const std::vector<Index> sorted = waiting_;
    const Index dealt = std::min(job_.count, teams * batch_size_);
    for (Index team = 0, place = 0; team < teams; ++team) {
      for (Index i = team; i < dealt; i += teams) waiting_[place++] = sorted[i];
    }
    std::vector<std::future<void>> others;
    for (Index team = 1; team < teams; ++team) {
      others.push_back(std::async(std::launch::async, &Scheduler::work, this, (job_.threads + team) / teams));
    }
    work(job_.threads / teams);
    others.clear();
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  static constexpr Index kNarrowModel = 256, kLeastBatch = 16, kTinyModel = 128, kTinyBatch = 12;
  static constexpr Index kTokensPerSentence = 96;  // a batch of long sentences gets fewer, so that memory stays level
  using Sentences = std::vector<std::unique_ptr<Sentence>>;

  Index length(Index sentence) const { return job_.sources[sentence].count; }

  Batch admit(Sentences& active) {
    Index tokens = 0;
    for (const auto& sentence : active) tokens += sentence->source.count;
    const std::lock_guard lock(mutex_);
    Batch admitted;
    while (next_ < job_.count && size_of(active) < batch_size_ && tokens < batch_size_ * kTokensPerSentence) {
      tokens += length(waiting_[next_]);
      admitted.push_back(active.emplace_back(begin_(waiting_[next_++])).get());
    }
    return admitted;
  }

  void work(Index threads) try {
    Team team(threads, job_.stop);
    Transformer transformer(model_, team);
    Sentences active;
    Batch batch;
    while (true) {
      // The encoder too reads all its weights, so it waits until several places are free.
      if (4 * size_of(active) <= 3 * batch_size_) {
        if (const Batch admitted = admit(active); !admitted.empty()) transformer.encode(admitted);
      }
      if (active.empty()) return;
      batch.clear();
      for (const auto& sentence : active) batch.push_back(sentence.get());
      Scores* scores = transformer.decode(batch);
      for (Sentence* sentence : batch) {
        const Index count = sentence->open(), first = std::exchange(sentence->decoded, size_of(sentence->prefixes));
        if (sentence->vote) sentence->vote(scores, first, count);
        sentence->advance(scores, first, count);
        scores += count;
      }
      const auto is_done = [](const auto& sentence) { return !sentence->open(); };
      active.erase(std::remove_if(active.begin(), active.end(), is_done), active.end());
    }
  } catch (...) {
    const std::lock_guard lock(mutex_);
    if (!failure_) failure_ = std::current_exception();
    job_.stop = 1;
  }

  const Model& model_;
  Job& job_;
  const Begin begin_;
  std::vector<Index> waiting_;
  Index next_ = 0, batch_size_ = 0;
  std::mutex mutex_;
  std::exception_ptr failure_;
};

}  // namespace engine
