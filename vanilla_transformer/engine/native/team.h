// Threads that share each loop of one batch. A loop can take mere microseconds, so they spin between loops.
#pragma once

#include <atomic>
#include <thread>
#include <vector>

#include "matrix.h"

namespace engine {

struct Stopped {};

class Team {
 public:
  // The thread that makes the team is its member 0.
  Team(Index size, const std::atomic<int>& stop) : seats_(size), stop_(stop) {}
  ~Team() {
    for (Seat& seat : seats_) seat.state = dismissed;
    for (std::thread& helper : helpers_) helper.join();
  }

  Index size() const { return size_of(seats_); }

  // Calls work(item, member), which must not throw, for each item. `cost` is one item's, in multiplications.
  template <class Work>
  void each(Index count, Index cost, const Work& work) {
    const Index parts = std::clamp<Index>(std::min(count, count * cost / kLeastShare), 1, size());
    const auto do_part = [&](Index part) {
      const Index end = count * (part + 1) / parts;
      for (Index item = count * part / parts; item < end && !stop_; ++item) work(item, part);
    };
    if (parts > 1) {
      while (size_of(helpers_) + 1 < parts) helpers_.emplace_back(&Team::help, this, size_of(helpers_) + 1);
      const auto call = [](const void* job, Index part) { (*static_cast<decltype(&do_part)>(job))(part); };
      for (Index part = 1; part < parts; ++part) {
        seats_[part].call = call;
        seats_[part].job = &do_part;
        seats_[part].state.store(offered, std::memory_order_release);
      }
    }
    do_part(0);
    // A helper that the system has put aside must not hold up the rest, so its part is done for it.
    for (Index part = 1; part < parts; ++part) take_offer(part);
    for (Index part = 1; part < parts; ++part) {
      for (int spins = 0; seats_[part].state != idle;) relax(spins);
    }
    if (stop_) throw Stopped();
  }

 private:
  enum State { idle, offered, taken, dismissed };
  struct Seat {
    std::atomic<State> state{idle};
    void (*call)(const void*, Index) = nullptr;
    const void* job = nullptr;
    char gap[2 * kCacheLine];  // keeps each seat out of the cache lines of the next
  };
  static constexpr Index kLeastShare = 50'000;  // less is quicker done than handed over
  static constexpr int kSpins = 2000;

  static void relax(int& spins) {
    if (spins < kSpins) {
      ++spins;
    } else {
      std::this_thread::yield();
    }
  }

  bool take_offer(Index part) {
    Seat& seat = seats_[part];
    State expected = offered;
    if (seat.state != offered || !seat.state.compare_exchange_strong(expected, taken)) return false;
    seat.call(seat.job, part);
    seat.state.store(idle, std::memory_order_release);
    return true;
  }

  void help(Index part) {
    for (int spins = 0; seats_[part].state != dismissed; relax(spins)) {
      if (take_offer(part)) spins = 0;
    }
  }

  std::vector<Seat> seats_;
  std::vector<std::thread> helpers_;
  const std::atomic<int>& stop_;
};

}  // namespace engine
