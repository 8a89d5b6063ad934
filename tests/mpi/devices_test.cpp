// Device pointers, with a preloaded GPU or its stand-in: the host faults if the library touches
// one.

#include <dlfcn.h>

#include <cstring>

#include "tests/mpi/support/random_type.hpp"
#include "tests/mpi/support/world.hpp"
#include "tests/support/preloaded_gpu.hpp"

#define PRELOADED(name) reinterpret_cast<decltype(&(name))>(::dlsym(RTLD_DEFAULT, #name))

namespace troupe::test {
namespace {

template <class T>
class on_device {
public:
  explicit on_device(const std::vector<T>& given)
      : count_{given.size()}, first_{static_cast<T*>(
                                  PRELOADED(test_gpu_allocate)(count_ * sizeof(T)))} {
    PRELOADED(test_gpu_copy)(first_, given.data(), count_ * sizeof(T));
  }
  on_device(const on_device&) = delete;
  on_device& operator=(const on_device&) = delete;
  ~on_device() { CHECK(PRELOADED(test_gpu_violations)() == 0); }

  T* data() const { return first_; }

  std::vector<T> values() const {
    std::vector<T> now(count_);
    PRELOADED(test_gpu_copy)(now.data(), first_, count_ * sizeof(T));
    return now;
  }

private:
  std::size_t count_;
  T* first_;
};

constexpr std::array device_counts{1, 3000, 200'000};

TEST_CASE("the library says that it takes device pointers") {
  CHECK(reinterpret_cast<int (*)()>(::dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support"))() == 1);
}

TEST_CASE("messages go between a device and the host, in every mode") {
  for (const int count : device_counts) {
    CAPTURE(count);
    const on_device out{counting(count, rank())};
    const on_device in{filled(count)};
    ints host = filled(count);
    MPI_Sendrecv(out.data(), count, MPI_INT, next(), 0, in.data(), count, MPI_INT, previous(), 0,
                 world, MPI_STATUS_IGNORE);
    CHECK(in.values() == counting(count, previous()));
    MPI_Sendrecv_replace(in.data(), count, MPI_INT, previous(), 0, next(), 0, world,
                         MPI_STATUS_IGNORE);
    CHECK(in.values() == counting(count, rank()));

    std::vector<char> room(static_cast<std::size_t>(count) * sizeof(int) + MPI_BSEND_OVERHEAD);
    MPI_Buffer_attach(room.data(), static_cast<int>(room.size()));
    for (const auto start : {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Send_init}) {
      MPI_Request sent = MPI_REQUEST_NULL;
      start(out.data(), count, MPI_INT, next(), 1, world, &sent);
      if (start == MPI_Send_init)
        MPI_Start(&sent);
      MPI_Recv(host.data(), count, MPI_INT, previous(), 1, world, MPI_STATUS_IGNORE);
      wait_for(sent);
      if (start == MPI_Send_init)
        MPI_Request_free(&sent);
      CHECK(std::exchange(host, filled(count)) == counting(count, previous()));
    }
    void* detached = nullptr;
    int size = 0;
    MPI_Buffer_detach(static_cast<void*>(&detached), &size);

    MPI_Request sent = MPI_REQUEST_NULL;
    MPI_Isend(host.data(), count, MPI_INT, next(), 2, world, &sent);
    MPI_Message matched = MPI_MESSAGE_NULL;
    MPI_Mprobe(previous(), 2, world, &matched, MPI_STATUS_IGNORE);
    MPI_Mrecv(in.data(), count, MPI_INT, &matched, MPI_STATUS_IGNORE);
    wait_for(sent);
    CHECK(in.values() == host);
  }
}

TEST_CASE("any datatype packs and travels from a device as it does from the host") {
  for (int seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    const random_type type{seed};
    auto host = type.memory(1);
    const auto expected = type.packed(host);
    const int size = static_cast<int>(expected.size());
    const on_device from{host};
    const on_device packed{std::vector<unsigned char>(expected.size() + 1)};
    int position = 0;
    MPI_Pack(from.data() + host.size() / 2, type.count, type.handle, packed.data(), size, &position,
             world);
    auto arrived = packed.values();
    arrived.pop_back();
    CHECK(arrived == expected);
    std::ranges::fill(arrived, 0);
    MPI_Sendrecv(from.data() + host.size() / 2, type.count, type.handle, next(), 0, arrived.data(),
                 size, MPI_PACKED, previous(), 0, world, MPI_STATUS_IGNORE);
    CHECK(arrived == expected);
  }
}

TEST_CASE("collectives take device pointers, with predefined operators and a program's own") {
  MPI_Op own = MPI_OP_NULL;
  MPI_Op_create(
      // NOLINTNEXTLINE(readability-non-const-parameter): the signature is MPI's.
      [](void* in, void* inout, int* count, MPI_Datatype* /*type*/) {
        for (int i = 0; i < *count; ++i)
          static_cast<int*>(inout)[i] += static_cast<int*>(in)[i];
      },
      0, &own);
  for (const int count : device_counts) {
    CAPTURE(count);
    const on_device mine{counting(count, rank())};
    for (const MPI_Op how : {MPI_SUM, own}) {
      const on_device total{filled(count)};
      MPI_Allreduce(mine.data(), total.data(), count, MPI_INT, how, world);
      CHECK(total.values() == counting(count, sum_below(ranks()), ranks()));
      MPI_Reduce_local(mine.data(), total.data(), count, MPI_INT, how);
      CHECK(total.values() == counting(count, sum_below(ranks()) + rank(), ranks() + 1));
    }
    const on_device part{counting(count, rank() * count)};
    const on_device all{filled(count * ranks())};
    MPI_Allgather(part.data(), count, MPI_INT, all.data(), count, MPI_INT, world);
    CHECK(all.values() == counting(count * ranks()));
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, all.data(), count, MPI_INT, world);
    CHECK(all.values().back() == (rank() + 1) * count - 1);

    // The blocks lie in the opposite order.
    const ints counts = filled(ranks(), count);
    const ints starts = counting(ranks(), (ranks() - 1) * count, -count);
    MPI_Request gathered = MPI_REQUEST_NULL;
    MPI_Iallgatherv(part.data(), count, MPI_INT, all.data(), counts.data(), starts.data(), MPI_INT,
                    world, &gathered);
    wait_for(gathered);
    CHECK(all.values().back() == count - 1);
    MPI_Scatterv(all.data(), counts.data(), starts.data(), MPI_INT, mine.data(), count, MPI_INT, 0,
                 world);
    CHECK(mine.values() == part.values());
    MPI_Bcast(part.data(), count, MPI_INT, 0, world);
    CHECK(part.values() == counting(count));
  }
  MPI_Op_free(&own);
}

TEST_CASE("a window and the buffers of its accesses may lie on a device") {
  for (const int count : device_counts) {
    CAPTURE(count);
    const on_device exposed{filled(count, 0)};
    const on_device mine{counting(count, rank())};
    const on_device got{filled(count)};
    const on_device old{ints{-1}};
    MPI_Win window = MPI_WIN_NULL;
    MPI_Win_create(exposed.data(), count * MPI_Aint{sizeof(int)}, sizeof(int), MPI_INFO_NULL, world,
                   &window);
    MPI_Win_fence(0, window);
    MPI_Put(mine.data(), count, MPI_INT, next(), 0, count, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Accumulate(mine.data(), count, MPI_INT, next(), 0, count, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    MPI_Get(got.data(), count, MPI_INT, next(), 0, count, MPI_INT, window);
    MPI_Win_fence(0, window);
    CHECK(got.values() == counting(count, 2 * rank(), 2));
    MPI_Compare_and_swap(mine.data(), got.data(), old.data(), MPI_INT, next(), 0, window);
    MPI_Win_fence(0, window);
    CHECK(old.values() == ints{2 * rank()});
    CHECK(exposed.values().front() == previous());
    MPI_Win_free(&window);
  }
}

TEST_CASE("a file is written from a device and read into one") {
  const int count = device_counts[1];
  const on_device out{counting(count, rank())};
  const on_device in{filled(count)};
  MPI_File file = MPI_FILE_NULL;
  MPI_File_open(world, "from-a-device", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                MPI_INFO_NULL, &file);
  const MPI_Offset place = MPI_Offset{sizeof(int)} * rank() * count;
  MPI_File_write_at_all(file, place, out.data(), count, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_read_at(file, place, in.data(), count, MPI_INT, MPI_STATUS_IGNORE);
  CHECK(in.values() == out.values());
  MPI_File_close(&file);
}

} // namespace
} // namespace troupe::test
