#pragma once

#include <atomic>

#include <troupe/shared_array.hpp>

#include "mpi/communicators/communicator.hpp"
#include "mpi/files/representation.hpp"
#include "mpi/objects/descriptor.hpp"
#include "mpi/point_to_point/operation.hpp"

namespace troupe::mpi {

/// Bytes of a file.
struct file_extent {
  std::int64_t offset;
  std::int64_t bytes;

  std::int64_t end() const noexcept { return offset + bytes; }
};

/// What a rank sees of a file. Its visible bytes, in their order, are the view's stream.
struct file_view {
  /// Where the `bytes` of the stream from byte `first` on lie, with neighbours joined.
  std::vector<file_extent> extents(std::int64_t first, std::int64_t bytes) const;

  /// The offset in the file of the etype at `position`.
  MPI_Offset offset_of(MPI_Offset position) const;

  MPI_Offset displacement = 0;
  std::shared_ptr<datatype> etype;
  std::shared_ptr<datatype> filetype;
  std::string representation_name = "native";
  std::shared_ptr<const representation> converts = {}; ///< Null for the native representation.
  std::int64_t etype_bytes = 1;                        ///< In the file.
  std::shared_ptr<datatype> tile;                      ///< The filetype as it lies in the file.
};

struct open_file : object, error_owner {
  static constexpr handle_kind kind{null_file_handle, MPI_ERR_FILE, "file"};

  open_file() noexcept : error_owner{kind.null} {}

  void note(failure& thrown) override { ranks->note(thrown); }

  /// Refuses with the error class and the text for the errno `number`.
  [[noreturn]] void fail(int number, const char* action) const;

  /// Collective. `number` is an errno, or 0. If any rank has an error, all refuse.
  void agree_on(int number, const char* action) const;

  /// Has rank 0 do `work`, which returns an errno or 0, between two synchronisations.
  void on_first_rank(const char* action, const std::function<int()>& work) const;

  MPI_Offset size() const;
  void require_writable() const;
  void require_random_access() const;

  /// Adds to the shared file pointer, and returns where it was.
  MPI_Offset advance_shared(MPI_Offset distance) const;

  /// Collective. Rank 0 moves the shared file pointer to `place(old)`. All return the old position.
  MPI_Offset move_shared(const std::function<MPI_Offset(MPI_Offset)>& place) const;

  std::shared_ptr<communicator> ranks; ///< The file's own duplicate.
  std::string path;
  int mode = 0;
  descriptor file;
  hints given_hints;
  file_view view;
  bool is_atomic = false;
  std::mutex atomic_mutex; ///< The system's locks do not keep out the threads of one rank.
  std::atomic<MPI_Offset> position = 0;
  std::optional<operation> split; ///< A split collective that has begun.

  // The shared file pointer is a word of rank 0's.
  shared_array<std::uint64_t> shared_position;
  region exposed;
  region_key shared_key;
};

/// Where the result of a split collective is kept.
std::optional<operation>& begin_split(open_file& through);
void end_split(open_file& through, const void* buffer, MPI_Status* status);

} // namespace troupe::mpi
