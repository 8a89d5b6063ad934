// Runs every rank's schedule in one thread, with the steps in a seeded random order.
#pragma once

#include <bitset>
#include <cstring>
#include <random>
#include <tuple>

#include <absl/container/flat_hash_map.h>

#include "collectives/algorithm.hpp"
#include "collectives/signature.hpp"
#include "tests/support/trial.hpp"

namespace troupe::test {

/// A send lasts until its receive has started, so a schedule that needs buffering deadlocks here.
class simulation {
public:
  static constexpr int max_ranks = 4096;

  /// One rank's task, without buffers.
  static collectives::task task_of(const trial& call, int rank, const collectives::levels* tiers) {
    protocols::signature sign{.kind = call.kind, .root = call.root};
    if (call.kind == trial::allgatherv || call.kind == trial::reduce_scatter)
      sign.bytes = word * call.start(call.size);
    else if (call.kind > trial::waitall && !call.is_uneven())
      sign.bytes = word * call.count;
    if (call.reduces()) {
      sign.how = call.is_odd ? protocols::signature::own_function : 1;
      sign.element = word;
    }
    return collectives::task_of(sign, {call.size, rank, {2000, 500, 0.1}, {}, tiers});
  }

  simulation(const collectives::algorithm& how, const trial& call,
             const collectives::levels* tiers = nullptr)
      : call_{call}, expected_{call.results()}, ranks_(expected_.size()) {
    for (int rank = 0; rank < call.size; ++rank)
      prepare(how, rank, tiers);
    std::minstd_rand random{static_cast<unsigned>(call.size * 31 + call.root)};
    while (!enabled_.empty()) {
      std::swap(enabled_[random() % enabled_.size()], enabled_.back());
      const place next = enabled_.back();
      enabled_.pop_back();
      take(next);
    }
  }

  /// Every step has run, and every rank has the reference's result.
  bool is_right() {
    return unfinished_ == 0 && !has_misfit_ &&
           std::ranges::equal(ranks_, expected_, {},
                              [](member& each) { return each.mine.result(); });
  }

  /// Without data: whether the end at `rank` follows from the start at every rank.
  bool has_heard_all(int rank) const {
    return ranks_[static_cast<std::size_t>(rank)].heard.count() == ranks_.size();
  }

  std::uint64_t messages = 0;
  std::uint64_t bytes = 0;
  int depth = 0; ///< The most messages that each wait for the one before.

private:
  static constexpr std::size_t word = sizeof(std::uint64_t);

  using rank_set = std::bitset<max_ranks>;
  using action = collectives::step::action;

  struct place {
    int rank;
    std::uint32_t step;
  };

  struct member {
    trial::hand mine{};
    std::vector<std::byte> scratch;
    collectives::schedule plan;
    collectives::schedule_run run;
    std::vector<int> depths;      ///< By step.
    std::vector<rank_set> causes; ///< By step, if there is no data.
    rank_set heard;
  };

  member& at(place where) { return ranks_[static_cast<std::size_t>(where.rank)]; }

  std::vector<std::uint64_t> offsets_of(int rank, bool gives) const {
    std::vector<std::uint64_t> offsets{0};
    for (const std::size_t each : call_.sizes(rank, gives))
      offsets.push_back(offsets.back() + word * each);
    return offsets;
  }

  void prepare(const collectives::algorithm& how, int rank, const collectives::levels* tiers) {
    member& self = at({rank, 0});
    self.mine = call_.deal(rank, expected_[static_cast<std::size_t>(rank)].size());
    collectives::task job = task_of(call_, rank, tiers);
    job.in = {collectives::slot::output, word * self.mine.in_at, word * self.mine.in_words};
    job.out = {collectives::slot::output, word * self.mine.out_at, word * self.mine.out_words};
    std::array<std::vector<std::uint64_t>, 2> offsets;
    if (call_.is_uneven()) {
      job.blocks = collectives::partition{offsets[0] = offsets_of(rank, true)};
      job.out_blocks = collectives::partition{offsets[1] = offsets_of(rank, false)};
    }
    self.plan = collectives::make_schedule(how, job);
    self.scratch.resize(self.plan.scratch_bytes);
    self.depths.resize(self.plan.steps.size());
    self.heard.set(static_cast<std::size_t>(rank));
    if (call_.kind <= trial::waitall)
      self.causes.resize(self.plan.steps.size(), self.heard);
    unfinished_ += self.plan.steps.size();
    self.run.start(self.plan);
    enable(rank);
  }

  void enable(int rank) {
    for (collectives::schedule_run& run = at({rank, 0}).run; run.has_ready();)
      enabled_.push_back({rank, run.take()});
  }

  std::byte* memory_of(place where, const collectives::extent& part) {
    member& self = at(where);
    const std::span<std::byte> whole = part.in == collectives::slot::scratch
                                           ? std::span{self.scratch}
                                           : std::as_writable_bytes(std::span{self.mine.memory});
    if (part.offset > whole.size() || part.bytes > whole.size() - part.offset)
      throw std::out_of_range{"a step lies outside its buffer"};
    return whole.data() + part.offset;
  }

  void copy(place to, const collectives::extent& into, place from,
            const collectives::extent& data) {
    has_misfit_ |= into.bytes != data.bytes;
    if (data.bytes != 0 && !has_misfit_)
      std::memcpy(memory_of(to, into), memory_of(from, data), data.bytes);
  }

  void reduce(place where, const collectives::step& next) {
    has_misfit_ |= next.left.bytes != next.to.bytes || next.right.bytes != next.to.bytes ||
                   next.to.bytes % word != 0;
    const auto words_of = [&](const collectives::extent& part) {
      return std::span{reinterpret_cast<std::uint64_t*>(memory_of(where, part)), part.bytes / word};
    };
    if (!has_misfit_)
      std::ranges::transform(words_of(next.left), words_of(next.right), words_of(next.to).begin(),
                             std::bind_front(&trial::combine, &call_));
  }

  void take(place here) {
    const collectives::step& next = at(here).plan.steps[here.step];
    if (!next.is_transfer()) {
      next.what == action::copy ? copy(here, next.to, here, next.left) : reduce(here, next);
      return finish(here);
    }
    const bool sends = next.what == action::send;
    const auto [entry, is_first] = posted_.try_emplace(
        {sends ? here.rank : next.peer, sends ? next.peer : here.rank, next.label}, here);
    if (is_first)
      return;
    const place other = posted_.extract(entry).mapped();
    sends ? transfer(here, other) : transfer(other, here);
  }

  void transfer(place from, place to) {
    const collectives::extent& data = at(from).plan.steps[from.step].left;
    copy(to, at(to).plan.steps[to.step].to, from, data);
    ++messages;
    bytes += data.bytes;
    int& arrived = at(to).depths[to.step];
    arrived = std::max(arrived, at(from).depths[from.step] + 1);
    depth = std::max(depth, arrived);
    if (!at(to).causes.empty())
      at(to).heard |= at(to).causes[to.step] |= at(from).causes[from.step];
    finish(from);
    finish(to);
  }

  void finish(place done) {
    member& self = at(done);
    for (const std::uint32_t follower : self.plan.followers_of(done.step)) {
      self.depths[follower] = std::max(self.depths[follower], self.depths[done.step]);
      if (!self.causes.empty())
        self.causes[follower] |= self.causes[done.step];
    }
    --unfinished_;
    self.run.finish(done.step);
    enable(done.rank);
  }

  trial call_;
  std::vector<words> expected_;
  std::vector<member> ranks_;
  std::vector<place> enabled_;
  absl::flat_hash_map<std::tuple<int, int, std::uint32_t>, place> posted_;
  std::size_t unfinished_ = 0;
  bool has_misfit_ = false;
};

} // namespace troupe::test
