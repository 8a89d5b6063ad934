// A task farm that loses a worker midway, and still counts the primes below five million:
//
//   troupe run -n 4 --keep-going build/demos/survivor
//
// Rank 0 hands out ranges of numbers. The last rank kills itself during its third range, which
// then goes to another worker. If no worker is left, rank 0 counts by itself.

#include <csignal>
#include <cstdio>
#include <deque>
#include <vector>

#include <troupe/troupe.hpp>

namespace {

constexpr int tasks = 100;
constexpr int numbers_per_task = 50'000;
constexpr int no_task = -1;

bool is_prime(int number) {
  for (int divisor = 2; divisor * divisor <= number; ++divisor)
    if (number % divisor == 0)
      return false;
  return number >= 2;
}

int count_primes(int task) {
  int count = 0;
  for (int number = task * numbers_per_task; number < (task + 1) * numbers_per_task; ++number)
    count += is_prime(number) ? 1 : 0;
  return count;
}

void work(const troupe::group& world) {
  for (int taken = 1;; ++taken) {
    int task = no_task;
    world.recv(0, 0, troupe::value(task)).wait();
    if (task == no_task)
      return;
    if (world.rank() == world.size() - 1 && taken == 3)
      std::raise(SIGKILL);
    world.send(0, 0, std::vector{count_primes(task)}).wait();
  }
}

class farmer {
public:
  explicit farmer(troupe::group world)
      : world_{std::move(world)}, given_(static_cast<std::size_t>(world_.size()), no_task),
        answers_(given_.size()) {
    for (int task = 0; task < tasks; ++task)
      waiting_.push_back(task);
    for (int rank = 1; rank < world_.size(); ++rank)
      idle_.push_back(rank);
  }

  int run() {
    hand_out();
    while (const auto rank = troupe::wait_any(answers_)) {
      collect(*rank);
      hand_out();
    }
    for (const int rank : idle_)
      order(rank, no_task);
    for (const int task : waiting_)
      total_ += count_primes(task);
    return total_;
  }

private:
  /// If the worker is lost, the receive of its answer says so.
  void order(int rank, int task) const {
    std::error_code ignored;
    world_.send(rank, 0, troupe::value(task)).wait(ignored);
  }

  void hand_out() {
    for (; !idle_.empty() && !waiting_.empty(); idle_.pop_front(), waiting_.pop_front()) {
      const int rank = idle_.front();
      answers_[static_cast<std::size_t>(rank)] = world_.recv(rank, 0, std::vector<int>(1));
      given_[static_cast<std::size_t>(rank)] = waiting_.front();
      order(rank, waiting_.front());
    }
  }

  void collect(std::size_t rank) {
    try {
      total_ += answers_[rank].take()[0];
      idle_.push_back(static_cast<int>(rank));
    } catch (const troupe::error& failure) {
      std::printf("%s\ntask %d is handed out again\n", failure.what(), given_[rank]);
      waiting_.push_front(given_[rank]);
    }
  }

  troupe::group world_;
  std::deque<int> waiting_;
  std::deque<int> idle_;
  std::vector<int> given_; ///< By rank, as are the answers.
  std::vector<troupe::owning_request<std::vector<int>>> answers_;
  int total_ = 0;
};

} // namespace

int main() {
  try {
    const troupe::node node;
    const troupe::group world = node.world();
    int total = 0;
    if (world.rank() == 0)
      total = farmer{world}.run();
    else
      work(world);
    // A shrink would fail the messages of those who are still at work.
    world.agree(0).wait();
    const troupe::survivors left = world.shrink().take();
    if (world.rank() == 0)
      std::printf("%d of %d ranks are left\nthere are %d primes below %d\n", left.ranks.size(),
                  world.size(), total, tasks * numbers_per_task);
    return 0;
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "survivor: %s\n", failure.what());
    return 1;
  }
}
