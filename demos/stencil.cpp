// A solver that loses ranks, and still prints the checksum of an undisturbed run.
//
//   troupe run -n 4 --keep-going stencil [RANK@STEP...]
//
// It relaxes a plate by Jacobi's method. Each rank has a band of rows, and swaps halos with its two
// neighbours. Every 20 steps all ranks gather the plate as a checkpoint, and agree that they have.
// After a loss the survivors spawn as many ranks as are missing, hand them the last checkpoint, and
// go on from there. Where they cannot, as under another launcher, they divide it among themselves.
// Each RANK@STEP kills that original rank at that step; `kill -9` from outside works as well.

#include <bit>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <set>
#include <vector>

#include <troupe/troupe.hpp>

namespace {

constexpr std::size_t side = 256;
constexpr int steps = 400;
constexpr int steps_per_checkpoint = 20;

using cells = std::vector<double>;

/// The first of a rank's rows. Rows 0 and `side + 1` are the plate's fixed edges.
std::size_t first_row(int rank, int ranks) {
  return 1 + side * static_cast<std::size_t>(rank) / static_cast<std::size_t>(ranks);
}

std::span<double> rows(cells& plate, std::size_t first, std::size_t count = 1) {
  return std::span{plate}.subspan(first * side, count * side);
}

void swap_halos(const troupe::group& ranks, cells& band) {
  const std::size_t last = band.size() / side - 1;
  std::vector<troupe::request> pending;
  if (ranks.rank() > 0) {
    pending.push_back(ranks.recv(ranks.rank() - 1, 0, rows(band, 0)));
    pending.push_back(ranks.send(ranks.rank() - 1, 0, rows(band, 1)));
  }
  if (ranks.rank() < ranks.size() - 1) {
    pending.push_back(ranks.recv(ranks.rank() + 1, 0, rows(band, last)));
    pending.push_back(ranks.send(ranks.rank() + 1, 0, rows(band, last - 1)));
  }
  troupe::wait_all(pending);
}

void relax(cells& band) {
  const cells old = band;
  for (std::size_t at = side; at < band.size() - side; ++at)
    if (at % side != 0 && at % side != side - 1)
      band[at] = (old[at - 1] + old[at + 1] + old[at - side] + old[at + side]) / 4;
}

/// Returns the checkpoint after `plate`, which is that of `step`. Throws `troupe::error`.
cells advance(const troupe::group& ranks, cells plate, int step, const std::set<int>& fatal_steps) {
  const std::size_t first = first_row(ranks.rank(), ranks.size());
  const std::size_t count = first_row(ranks.rank() + 1, ranks.size()) - first;
  const std::span with_halos = rows(plate, first - 1, count + 2);
  cells band(with_halos.begin(), with_halos.end());
  for (const int end = step + steps_per_checkpoint; step < end; ++step) {
    if (fatal_steps.contains(step))
      std::raise(SIGKILL);
    swap_halos(ranks, band);
    relax(band);
  }
  std::vector<std::size_t> sizes;
  sizes.reserve(static_cast<std::size_t>(ranks.size()));
  for (int rank = 0; rank < ranks.size(); ++rank)
    sizes.push_back(side * (first_row(rank + 1, ranks.size()) - first_row(rank, ranks.size())));
  ranks.allgatherv(rows(band, 1, count), rows(plate, 1, side), sizes).wait();
  return plate;
}

/// All that a new rank needs in order to take part.
struct solver_state {
  int wanted_ranks = 0;
  int step = 0;
  cells checkpoint = cells((side + 2) * side);
};

/// A new rank that passes the barrier knows that all the old ones go on with it.
void hand_over(const troupe::group& all, solver_state& state) {
  all.broadcast(0, troupe::value(state.wanted_ranks)).wait();
  all.broadcast(0, troupe::value(state.step)).wait();
  all.broadcast(0, state.checkpoint).wait();
  all.barrier().wait();
}

/// Returns the survivors, with new ranks if the spawn has succeeded on all of them.
troupe::group replace_lost(const troupe::group& left, solver_state& state) {
  std::optional<troupe::group> all;
  try {
    const std::string self = std::filesystem::read_symlink("/proc/self/exe");
    all = left.spawn({{.command = {self}, .ranks = state.wanted_ranks - left.size()}});
  } catch (const troupe::error& failure) {
    if (left.rank() == 0)
      std::fprintf(stderr, "stencil: %s\n", failure.what());
  }
  const bool have_all = left.agree(all ? 1 : 0).take().flags == 1;
  if (all && !have_all)
    all->revoke();
  if (!all || !have_all)
    return left;
  try {
    hand_over(*all, state);
  } catch (const troupe::error&) {
    all->revoke(); // The next step then fails too, and recovers.
  }
  return *all;
}

void solve(troupe::group ranks, solver_state state, const std::set<int>& fatal_steps) {
  while (state.step < steps) {
    cells next;
    try {
      next = advance(ranks, state.checkpoint, state.step, fatal_steps);
    } catch (const troupe::error&) {
      ranks.revoke(); // Others may be waiting for this rank's halos.
    }
    const troupe::consensus outcome = ranks.agree(next.empty() ? 0 : 1).take();
    if (outcome.flags == 1) {
      state.checkpoint = std::move(next);
      state.step += steps_per_checkpoint;
    }
    if (outcome.flags == 0 || !outcome.lost.empty()) {
      ranks = ranks.shrink().take().ranks;
      if (ranks.size() < state.wanted_ranks && state.step < steps)
        ranks = replace_lost(ranks, state);
      if (ranks.rank() == 0)
        std::printf("%d ranks go on from step %d\n", ranks.size(), state.step);
    }
  }
  std::uint64_t checksum = 0;
  for (const double cell : state.checkpoint)
    checksum = checksum * 1'000'003 + std::bit_cast<std::uint64_t>(cell);
  if (ranks.rank() == 0)
    std::printf("checksum %016lx after %d steps\n", checksum, steps);
}

/// Does the work of a spawned rank, if this is one. If the others have given up on it, it just
/// ends.
bool stand_in(const troupe::node& node) {
  solver_state state;
  std::optional<troupe::group> all;
  try {
    if (all = node.join_parents(); !all)
      return false;
    hand_over(*all, state);
  } catch (const troupe::error&) {
    return true;
  }
  solve(*all, std::move(state), {});
  return true;
}

} // namespace

int main(int argc, char** argv) try {
  const troupe::node node;
  if (stand_in(node))
    return 0;
  const troupe::group world = node.world();
  std::set<int> fatal_steps;
  bool is_usable = static_cast<std::size_t>(world.size()) <= side;
  for (const char* const word : std::span{argv + 1, argv + argc}) {
    int rank = -1;
    int step = -1;
    char more = 0;
    is_usable = is_usable && std::sscanf(word, "%9d@%9d%c", &rank, &step, &more) == 2 &&
                rank >= 0 && rank < world.size() && step >= 0 && step < steps;
    if (rank == world.rank())
      fatal_steps.insert(step);
  }
  if (!is_usable && world.rank() == 0)
    std::fprintf(stderr, "usage: stencil [RANK@STEP...], with up to %zu ranks and steps below %d\n",
                 side, steps);
  solver_state start{world.size()};
  std::ranges::fill(rows(start.checkpoint, 0), 100);
  if (is_usable)
    solve(world, std::move(start), fatal_steps);
  return is_usable ? 0 : 2;
} catch (const troupe::error& failure) {
  std::fprintf(stderr, "stencil: %s\n", failure.what());
  return 1;
}
