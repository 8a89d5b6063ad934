#pragma once

#include <array>
#include <cstddef>
#include <numeric>
#include <string>
#include <vector>

#include <doctest/doctest.h>
#include <mpi.h>

template <class T>
struct doctest::StringMaker<std::vector<T>> {
  static String convert(const std::vector<T>& all) {
    std::string text;
    for (const T& each : all)
      text += std::to_string(each) + " ";
    return text.substr(0, 200).c_str();
  }
};

namespace troupe::test {

using ints = std::vector<int>;

constexpr MPI_Comm world = MPI_COMM_WORLD;

/// With it, a case spawns ranks that run the same case.
inline char** command_line = nullptr;

inline int rank(MPI_Comm within = world) {
  int own = 0;
  MPI_Comm_rank(within, &own);
  return own;
}

inline int ranks(MPI_Comm within = world) {
  int count = 0;
  MPI_Comm_size(within, &count);
  return count;
}

inline int next() {
  return (rank() + 1) % ranks();
}

inline int previous() {
  return (rank() + ranks() - 1) % ranks();
}

/// 0 + 1 + ... + (count - 1)
inline int sum_below(int count) {
  return count * (count - 1) / 2;
}

inline ints filled(int count, int value = -1) {
  ints all(static_cast<std::size_t>(count), value);
  return all;
}

inline ints counting(int count, int first = 0, int step = 1) {
  ints all;
  for (int i = 0; i < count; ++i)
    all.push_back(first + i * step);
  return all;
}

inline int count_in(const MPI_Status& status, MPI_Datatype type = MPI_INT) {
  int count = 0;
  MPI_Get_count(&status, type, &count);
  return count;
}

inline int class_of(int code) {
  int found = 0;
  MPI_Error_class(code, &found);
  return found;
}

inline std::string sentence_of(int code) {
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  return {text.data(), static_cast<std::size_t>(length)};
}

inline void wait_for(MPI_Request& request) {
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/// While it lives, errors are returned. Communicators and files that are made meanwhile inherit it.
class errors_returned {
public:
  errors_returned() { handle_by(MPI_ERRORS_RETURN); }
  errors_returned(const errors_returned&) = delete;
  errors_returned& operator=(const errors_returned&) = delete;
  ~errors_returned() { handle_by(MPI_ERRORS_ARE_FATAL); }

private:
  static void handle_by(MPI_Errhandler handler) {
    MPI_Comm_set_errhandler(world, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
  }
};

} // namespace troupe::test
