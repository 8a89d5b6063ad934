#include "tests/mpi/support/world.hpp"

namespace troupe::test {
namespace {

/// A window of four ints on each rank, all 0 at first.
class int_window {
public:
  explicit int_window(int flavor) {
    if (flavor == MPI_WIN_FLAVOR_CREATE)
      MPI_Win_create(base_, bytes, sizeof(int), MPI_INFO_NULL, world, &handle);
    else
      (flavor == MPI_WIN_FLAVOR_SHARED ? MPI_Win_allocate_shared : MPI_Win_allocate)(
          bytes, sizeof(int), MPI_INFO_NULL, world, &base_, &handle);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank(), 0, handle);
    std::fill_n(base_, 4, 0);
    MPI_Win_unlock(rank(), handle);
    MPI_Barrier(world);
  }
  int_window(const int_window&) = delete;
  int_window& operator=(const int_window&) = delete;
  ~int_window() { MPI_Win_free(&handle); }

  ints own() const { return {base_, base_ + 4}; }

  MPI_Win handle = MPI_WIN_NULL;

private:
  static constexpr MPI_Aint bytes = 4 * sizeof(int);
  std::array<int, 4> memory_{};
  int* base_ = memory_.data();
};

constexpr std::array flavors{MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE};

TEST_CASE("after a fence, puts and accumulates are in place, also through a strided type") {
  MPI_Datatype alternate = MPI_DATATYPE_NULL;
  MPI_Type_vector(2, 1, 2, MPI_INT, &alternate);
  MPI_Type_commit(&alternate);
  for (const int flavor : flavors) {
    const int_window window{flavor};
    const ints sent{rank() + 1, 9};
    MPI_Win_fence(0, window.handle);
    MPI_Put(sent.data(), 2, MPI_INT, next(), 0, 1, alternate, window.handle);
    for (const int target : counting(ranks()))
      MPI_Accumulate(sent.data(), 2, MPI_INT, target, 1, 1, alternate, MPI_SUM, window.handle);
    MPI_Win_fence(0, window.handle);
    CHECK(window.own() == ints{previous() + 1, sum_below(ranks() + 1), 9, 9 * ranks()});
  }
  MPI_Type_free(&alternate);
}

TEST_CASE("blocks of MPI_Alloc_mem are aligned and apart, and each can be a window") {
  for (const int alignment : {64, 512, 1 << 16}) {
    MPI_Info wishes = MPI_INFO_NULL;
    MPI_Info_create(&wishes);
    MPI_Info_set(wishes, "mpi_minimum_memory_alignment", std::to_string(alignment).c_str());
    std::vector<std::span<int>> blocks;
    for (const int count : {0, 1, 1, 17, 24, 24, 700, 2048, 2049, 70'000}) {
      int* first = nullptr;
      MPI_Alloc_mem(count * MPI_Aint{sizeof(int)}, wishes, &first);
      CHECK(reinterpret_cast<std::intptr_t>(first) % alignment == 0);
      std::ranges::fill(blocks.emplace_back(first, count), count);
    }
    MPI_Win window = MPI_WIN_NULL;
    MPI_Win_create(blocks[1].data(), sizeof(int), sizeof(int), MPI_INFO_NULL, world, &window);
    const int sent = -1 - rank();
    for (int round = 0; round < 3; ++round) {
      MPI_Win_fence(0, window);
      MPI_Put(&sent, 1, MPI_INT, next(), 0, 1, MPI_INT, window);
    }
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    CHECK(std::exchange(blocks[1][0], 1) == -1 - previous());
    for (const std::span<int> each : blocks) {
      CHECK(std::ranges::count(each, std::ssize(each)) == std::ssize(each));
      MPI_Free_mem(each.data());
    }
    MPI_Info_free(&wishes);
  }
}

TEST_CASE("a target that has posted sees the put once its epoch ends, as the groups change") {
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Comm_group(world, &all);
  for (const int flavor : flavors) {
    const int_window window{flavor};
    for (int epoch = 0; epoch < 8; ++epoch) {
      const bool is_clockwise = epoch % 4 < 2;
      const int from = is_clockwise ? previous() : next();
      const int to = is_clockwise ? next() : previous();
      MPI_Group origin = MPI_GROUP_NULL;
      MPI_Group target = MPI_GROUP_NULL;
      MPI_Group_incl(all, 1, &from, &origin);
      MPI_Group_incl(all, 1, &to, &target);
      const int own = 100 * epoch + rank();
      MPI_Win_post(origin, 0, window.handle);
      MPI_Win_start(target, 0, window.handle);
      MPI_Group_free(&origin);
      MPI_Group_free(&target);
      MPI_Put(&own, 1, MPI_INT, to, 3, 1, MPI_INT, window.handle);
      MPI_Win_complete(window.handle);
      if (epoch % 3 == 0)
        MPI_Win_wait(window.handle);
      else
        for (int has_ended = 0; has_ended == 0;)
          MPI_Win_test(window.handle, &has_ended);
      CHECK(window.own() == ints{0, 0, 0, 100 * epoch + from});
    }
  }
  MPI_Group_free(&all);
}

TEST_CASE("a local flush frees the origin's buffer, and a whole one places the value") {
  for (const int flavor : flavors) {
    const int_window window{flavor};
    MPI_Win_lock_all(0, window.handle);
    int value = 1;
    MPI_Put(&value, 1, MPI_INT, next(), 0, 1, MPI_INT, window.handle);
    MPI_Win_flush_local(next(), window.handle);
    value = 2;
    MPI_Accumulate(&value, 1, MPI_INT, previous(), 1, 1, MPI_INT, MPI_SUM, window.handle);
    MPI_Win_flush_local_all(window.handle);
    value = 3;
    MPI_Win_flush_all(window.handle);
    MPI_Barrier(world);
    MPI_Win_sync(window.handle);
    CHECK(window.own() == ints{1, 2, 0, 0});
    MPI_Win_unlock_all(window.handle);
  }
}

TEST_CASE("exclusive locks and atomics lose no update") {
  for (const int flavor : flavors) {
    const int_window window{flavor};
    const int zero = 0;
    const int one = 1;
    int seen = 0;
    for (int round = 0; round < 20; ++round) {
      MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.handle);
      MPI_Get(&seen, 1, MPI_INT, 0, 0, 1, MPI_INT, window.handle);
      MPI_Win_flush(0, window.handle);
      ++seen;
      MPI_Put(&seen, 1, MPI_INT, 0, 0, 1, MPI_INT, window.handle);
      MPI_Win_unlock(0, window.handle);
    }
    MPI_Win_lock_all(0, window.handle);
    MPI_Fetch_and_op(&one, &seen, MPI_INT, 0, 1, MPI_SUM, window.handle);
    int losers = 0;
    MPI_Compare_and_swap(&one, &zero, &losers, MPI_INT, 0, 2, window.handle);
    MPI_Win_unlock_all(window.handle);
    MPI_Allreduce(MPI_IN_PLACE, &losers, 1, MPI_INT, MPI_SUM, world);
    CHECK(losers == ranks() - 1);
    if (rank() == 0)
      CHECK(window.own() == ints{20 * ranks(), ranks(), 1, 0});
  }
}

constexpr int accumulated = 5001;

/// All ranks add to the `accumulated` ints at `base` on rank 0.
void check_accumulates_are_atomic(int* base, MPI_Win window) {
  constexpr int count = accumulated;
  constexpr int rounds = 50;
  MPI_Datatype alternate = MPI_DATATYPE_NULL;
  MPI_Type_vector(count / 2 + 1, 1, 2, MPI_INT, &alternate);
  MPI_Type_commit(&alternate);
  std::fill_n(base, rank() == 0 ? count : 0, 0);
  const ints ones(count, 1);
  MPI_Win_fence(0, window);
  for (int round = 0; round < rounds; ++round) {
    ints old(count, -1);
    int last = -1;
    MPI_Get_accumulate(ones.data(), count, MPI_INT, old.data(), count, MPI_INT, 0, 0, count,
                       MPI_INT, MPI_SUM, window);
    MPI_Accumulate(ones.data(), count / 2 + 1, MPI_INT, 0, 0, 1, alternate, MPI_SUM, window);
    MPI_Fetch_and_op(ones.data(), &last, MPI_INT, 0, count - 1, MPI_SUM, window);
    MPI_Win_fence(0, window);
    CHECK(old[count - 2] >= round * ranks());
    CHECK(last >= old.back() + 2);
  }
  if (rank() == 0) {
    ints expected;
    for (const int index : counting(count))
      expected.push_back(rounds * ranks() * (index == count - 1 ? 3 : 2 - index % 2));
    CHECK(ints(base, base + count) == expected);
  }
  MPI_Win_free(&window);
  MPI_Type_free(&alternate);
}

TEST_CASE("long, strided and single accumulates of all ranks are atomic with each other") {
  constexpr MPI_Aint bytes = accumulated * sizeof(int);
  const MPI_Aint on_first = rank() == 0 ? bytes : 0;
  int* base = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_allocate(on_first, sizeof(int), MPI_INFO_NULL, world, &base, &window);
  check_accumulates_are_atomic(base, window);

  MPI_Alloc_mem(bytes + 4, MPI_INFO_NULL, &base);
  MPI_Win_create(base + 1, on_first, sizeof(int), MPI_INFO_NULL, world, &window);
  check_accumulates_are_atomic(base + 1, window);

  // Only rank 0's memory can be mapped.
  ints ordinary(accumulated);
  MPI_Win_create(rank() == 0 ? base : ordinary.data(), bytes, sizeof(int), MPI_INFO_NULL, world,
                 &window);
  check_accumulates_are_atomic(base, window);
  MPI_Free_mem(base);
}

TEST_CASE("atomics take a target at any byte, and a result in their operand's own buffer") {
  std::byte* base = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_allocate(64, 1, MPI_INFO_NULL, world, &base, &window);
  std::fill_n(base, 64, std::byte{});
  MPI_Barrier(world);
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next(), 0, window);
  for (const MPI_Aint place : {8, 19}) {
    CAPTURE(place);
    const long five = 5;
    long old = -1;
    MPI_Accumulate(&five, 1, MPI_LONG, next(), place, 1, MPI_LONG, MPI_SUM, window);
    MPI_Fetch_and_op(&five, &old, MPI_LONG, next(), place, MPI_PROD, window);
    long both = 2;
    MPI_Fetch_and_op(&both, &both, MPI_LONG, next(), place, MPI_SUM, window);
    long compared = 27;
    MPI_Compare_and_swap(&five, &compared, &compared, MPI_LONG, next(), place, window);
    long last = -1;
    MPI_Fetch_and_op(nullptr, &last, MPI_LONG, next(), place, MPI_NO_OP, window);
    MPI_Win_flush(next(), window);
    CHECK(std::array{old, both, compared, last} == std::array{5L, 25L, 27L, 5L});
  }
  MPI_Win_unlock(next(), window);
  MPI_Win_free(&window);
}

TEST_CASE("MPI_Get_accumulate with MPI_NO_OP ignores its origin, which may be null") {
  for (const int flavor : flavors) {
    const int_window window{flavor};
    const ints sent = counting(4, rank());
    MPI_Win_lock(MPI_LOCK_SHARED, next(), 0, window.handle);
    MPI_Accumulate(sent.data(), 4, MPI_INT, next(), 0, 4, MPI_INT, MPI_REPLACE, window.handle);
    for (const auto& [count, type] : {std::pair{0, MPI_DATATYPE_NULL}, std::pair{4, MPI_INT}}) {
      ints got = filled(4);
      MPI_Get_accumulate(nullptr, count, type, got.data(), 4, MPI_INT, next(), 0, 4, MPI_INT,
                         MPI_NO_OP, window.handle);
      MPI_Win_flush(next(), window.handle);
      CHECK(got == sent);
    }
    MPI_Win_unlock(next(), window.handle);
  }
}

TEST_CASE("memory that is attached to a dynamic window is reached by its address") {
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_create_dynamic(MPI_INFO_NULL, world, &window);
  int own = rank();
  MPI_Win_attach(window, &own, sizeof own);
  MPI_Aint address = 0;
  MPI_Get_address(&own, &address);
  MPI_Sendrecv_replace(&address, 1, MPI_AINT, previous(), 0, next(), 0, world, MPI_STATUS_IGNORE);
  int got = -1;
  MPI_Request get = MPI_REQUEST_NULL;
  MPI_Win_lock_all(0, window);
  MPI_Rget(&got, 1, MPI_INT, next(), address, 1, MPI_INT, window, &get);
  wait_for(get);
  CHECK(got == next());
  MPI_Win_unlock_all(window);
  MPI_Barrier(world);
  MPI_Win_detach(window, &own);
  MPI_Win_free(&window);
}

TEST_CASE("the parts of a shared window follow each other, and plain stores reach them") {
  const int_window window{MPI_WIN_FLAVOR_SHARED};
  MPI_Aint size = 0;
  int unit = 0;
  int* first = nullptr;
  MPI_Win_shared_query(window.handle, 0, &size, &unit, &first);
  MPI_Win_fence(0, window.handle);
  first[4 * next() + 1] = rank() + 1;
  MPI_Win_fence(0, window.handle);
  CHECK(window.own() == ints{0, previous() + 1, 0, 0});
}

TEST_CASE("with alloc_shared_noncontig, an empty part of a shared window has no address") {
  MPI_Info apart = MPI_INFO_NULL;
  MPI_Info_create(&apart);
  MPI_Info_set(apart, "alloc_shared_noncontig", "true");
  MPI_Win window = MPI_WIN_NULL;
  void* base = nullptr;
  MPI_Win_allocate_shared(rank() == 0 ? 0 : 8, 1, apart, world, &base, &window);
  for (const int asked : counting(ranks())) {
    MPI_Aint size = -1;
    int unit = 0;
    MPI_Win_shared_query(window, asked, &size, &unit, &base);
    CHECK(size == (asked == 0 ? 0 : 8));
    CHECK((base == nullptr) == (asked == 0));
  }
  MPI_Win_free(&window);
  MPI_Info_free(&apart);
}

TEST_CASE("an access outside an epoch or outside the window is refused") {
  const int_window window{MPI_WIN_FLAVOR_CREATE};
  MPI_Win_set_errhandler(window.handle, MPI_ERRORS_RETURN);
  const int one = 1;
  CHECK(class_of(MPI_Put(&one, 1, MPI_INT, next(), 0, 1, MPI_INT, window.handle)) ==
        MPI_ERR_RMA_SYNC);
  MPI_Win_fence(0, window.handle);
  CHECK(class_of(MPI_Put(&one, 1, MPI_INT, next(), 4, 1, MPI_INT, window.handle)) ==
        MPI_ERR_RMA_RANGE);
  MPI_Win_fence(0, window.handle);
  CHECK(window.own() == filled(4, 0));
}

TEST_CASE("locks of all ranks and exclusive locks of one do not deadlock") {
  int word = 0;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, world, &window);
  constexpr int rounds = 100;
  const int one = 1;
  for (int round = 0; round < rounds; ++round) {
    MPI_Win_lock_all(0, window);
    MPI_Accumulate(&one, 1, MPI_INT, previous(), 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_unlock_all(window);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next(), 0, window);
    MPI_Accumulate(&one, 1, MPI_INT, next(), 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_unlock(next(), window);
  }
  MPI_Win_free(&window);
  CHECK(word == 2 * rounds);
}

} // namespace
} // namespace troupe::test
