#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include <mpi.h>

namespace troupe::test {

/// A committed, nested datatype that depends only on its seed, and not on the MPI library.
class random_type {
public:
  explicit random_type(int seed) : state_{static_cast<std::uint64_t>(seed)} {
    handle = nested(between(1, 3));
    count = between(1, 3);
    MPI_Type_commit(&handle);
    MPI_Type_size(handle, &size);
    MPI_Type_get_extent(handle, &lower, &extent);
    MPI_Type_get_true_extent(handle, &true_lower, &true_extent);
  }
  random_type(const random_type&) = delete;
  random_type& operator=(const random_type&) = delete;
  ~random_type() { MPI_Type_free(&handle); }

  /// Memory for `count` items, with `origin` at its middle. A byte depends on its offset from
  /// there.
  std::vector<unsigned char> memory(unsigned salt) const {
    const MPI_Aint reach =
        std::max(true_lower, -true_lower) + true_extent + count * std::max(extent, -extent);
    std::vector<unsigned char> bytes(2 * static_cast<std::size_t>(size != 0 ? reach + 1 : 1));
    for (auto offset = static_cast<unsigned>(-(bytes.size() / 2)); unsigned char& each : bytes)
      each = static_cast<unsigned char>((offset++ + salt) * 2654435761U >> 24);
    return bytes;
  }

  static unsigned char* origin(std::vector<unsigned char>& memory) {
    return &memory[memory.size() / 2];
  }

  std::vector<unsigned char> packed(std::vector<unsigned char>& memory) const {
    std::vector<unsigned char> bytes(static_cast<std::size_t>(count * size + 1));
    int position = 0;
    MPI_Pack(origin(memory), count, handle, bytes.data(), count * size, &position, MPI_COMM_SELF);
    bytes.resize(static_cast<std::size_t>(position));
    return bytes;
  }

  MPI_Datatype handle = MPI_DATATYPE_NULL;
  int count = 0;
  int size = 0;
  MPI_Aint lower = 0;
  MPI_Aint extent = 0;
  MPI_Aint true_lower = 0;
  MPI_Aint true_extent = 0;

  // What was drawn for it, at any depth.
  bool has_empty_part = false;
  bool has_darray = false;
  bool has_double_int = false;
  bool has_negative_extent = false;

private:
  using three = std::array<int, 3>;

  int between(int least, int most) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return least + static_cast<int>(state_ >> 33) % (most - least + 1);
  }

  three three_between(int least, int most) {
    return {between(least, most), between(least, most), between(least, most)};
  }

  int rarely_zero() { return between(0, 11) == 0 ? 0 : between(1, 3); }

  int any_order() { return between(0, 1) == 0 ? MPI_ORDER_C : MPI_ORDER_FORTRAN; }

  MPI_Datatype subarray(MPI_Datatype item) {
    const int dimensions = between(1, 3);
    const three sizes = three_between(3, 4);
    const three parts = three_between(1, 2);
    const three starts = three_between(0, 1);
    MPI_Datatype made = MPI_DATATYPE_NULL;
    MPI_Type_create_subarray(dimensions, sizes.data(), parts.data(), starts.data(), any_order(),
                             item, &made);
    return made;
  }

  MPI_Datatype darray(MPI_Datatype item) {
    has_darray = true;
    const three sizes = three_between(2, 7);
    three grid = three_between(1, 3);
    three ways{};
    three blocks{};
    for (std::size_t i = 0; i < 2; ++i) {
      ways.at(i) = std::array{MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_NONE}.at(
          static_cast<std::size_t>(between(0, 2)));
      blocks.at(i) = ways.at(i) == MPI_DISTRIBUTE_CYCLIC ? between(1, 3) : MPI_DISTRIBUTE_DFLT_DARG;
      grid.at(i) = ways.at(i) == MPI_DISTRIBUTE_NONE ? 1 : grid.at(i);
    }
    const int owner = between(0, grid[0] * grid[1] - 1);
    MPI_Datatype made = MPI_DATATYPE_NULL;
    MPI_Type_create_darray(grid[0] * grid[1], owner, 2, sizes.data(), ways.data(), blocks.data(),
                           grid.data(), any_order(), item, &made);
    return made;
  }

  /// The caller frees the result, which is never predefined.
  MPI_Datatype nested(int depth) {
    MPI_Datatype made = MPI_DATATYPE_NULL;
    if (depth == 0) {
      constexpr std::array basic{MPI_CHAR,   MPI_SHORT,     MPI_INT,
                                 MPI_DOUBLE, MPI_SHORT_INT, MPI_DOUBLE_INT};
      const MPI_Datatype chosen = basic.at(static_cast<std::size_t>(between(0, 5)));
      has_double_int = has_double_int || chosen == MPI_DOUBLE_INT;
      MPI_Type_dup(chosen, &made);
      return made;
    }
    // Drawn here, since compilers evaluate arguments in different orders.
    std::array items{nested(depth - 1), nested(between(0, depth - 1)), nested(0)};
    const MPI_Datatype item = items[0];
    const int blocks = rarely_zero();
    const three lengths{rarely_zero(), rarely_zero(), rarely_zero()};
    const three places = three_between(-6, 9);
    const std::array<MPI_Aint, 3> bytes{8L * places[0], 8L * places[1], 8L * places[2]};
    switch (between(0, 11)) {
    case 0:
      MPI_Type_contiguous(blocks, item, &made);
      break;
    case 1:
      MPI_Type_vector(blocks, lengths[0], places[0], item, &made);
      break;
    case 2:
      MPI_Type_create_hvector(blocks, lengths[0], bytes[0], item, &made);
      break;
    case 3:
      MPI_Type_indexed(blocks, lengths.data(), places.data(), item, &made);
      break;
    case 4:
      MPI_Type_create_hindexed(blocks, lengths.data(), bytes.data(), item, &made);
      break;
    case 5:
      MPI_Type_create_indexed_block(blocks, lengths[0], places.data(), item, &made);
      break;
    case 6:
      MPI_Type_create_hindexed_block(blocks, lengths[0], bytes.data(), item, &made);
      break;
    case 7:
      MPI_Type_create_struct(blocks, lengths.data(), bytes.data(), items.data(), &made);
      break;
    case 8:
      MPI_Type_create_resized(item, bytes[0], bytes[1], &made);
      has_negative_extent = has_negative_extent || bytes[1] < 0;
      break;
    case 9:
      made = subarray(item);
      break;
    case 10:
      made = darray(item);
      break;
    default:
      MPI_Type_dup(item, &made);
    }
    for (MPI_Datatype& each : items)
      MPI_Type_free(&each);
    int its_size = 0;
    MPI_Type_size(made, &its_size);
    has_empty_part = has_empty_part || its_size == 0;
    return made;
  }

  std::uint64_t state_;
};

} // namespace troupe::test
