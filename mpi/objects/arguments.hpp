// Checks and conversions of the arguments of C calls, which the generated bindings use.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "mpi/objects/failure.hpp"

namespace troupe::mpi {

/// Refuses a null pointer, which the error calls `name`.
template <class T>
T& out(T* result, const char* name) {
  if (result == nullptr) [[unlikely]]
    refuse(MPI_ERR_ARG, "{} is null", name);
  return *result;
}

inline MPI_Count counted(MPI_Count count, const char* name) {
  if (count < 0) [[unlikely]]
    refuse(MPI_ERR_COUNT, "{} is {}, but must not be negative", name, count);
  return count;
}

inline std::string_view text_of(const char* text, const char* name) {
  return &out(text, name);
}

/// The caller's array of `length`, which may be null if that is 0.
template <class T>
std::span<T> array_of(T* first, MPI_Count length, const char* name) {
  if (length < 0)
    refuse(MPI_ERR_ARG, "the length of {} is {}", name, length);
  return {length != 0 ? &out(first, name) : nullptr, static_cast<std::size_t>(length)};
}

/// Writes as much of `text` as fits `room` bytes with its terminator, and returns that length.
inline int write_text(std::string_view text, char* to, std::size_t room) {
  const std::size_t length = text.copy(&out(to, "the string"), room - 1);
  to[length] = '\0';
  return static_cast<int>(length);
}

/// Stands for an `int` result as a `T` until the end of the statement. A value that does not fit
/// becomes `MPI_UNDEFINED`.
template <class T>
class converted {
public:
  converted(int* result, const char* name) : result_{out(result, name)} {
    if constexpr (!std::same_as<T, bool>)
      value_ = result_;
  }
  converted(const converted&) = delete;
  converted& operator=(const converted&) = delete;
  ~converted() { result_ = std::in_range<int>(+value_) ? static_cast<int>(value_) : MPI_UNDEFINED; }

  operator T&() noexcept { return value_; }

private:
  int& result_;
  T value_ = {};
};

inline converted<MPI_Count> widened(int* result, const char* name) {
  return {result, name};
}

inline MPI_Count& widened(MPI_Count* result, const char* name) {
  return out(result, name);
}

/// An array of `int` or of `MPI_Count`, as the two forms of a call have it.
class integers {
public:
  integers() noexcept = default;
  integers(const int* first) noexcept : narrow_{first} {}
  integers(const MPI_Count* first) noexcept : wide_{first} {}

  MPI_Count operator[](MPI_Count index) const {
    return narrow_ != nullptr ? narrow_[index] : (&out(wide_, "an array of integers"))[index];
  }

private:
  const int* narrow_ = nullptr;
  const MPI_Count* wide_ = nullptr;
};

/// A string that the tool interface returns, with its length.
struct label {
  char* text;
  int* length;
};

inline bool is_ignored(const MPI_Status* status) noexcept {
  return reinterpret_cast<std::uintptr_t>(status) == 1;
}

/// Null for `MPI_STATUS_IGNORE`.
inline MPI_Status* wanted_status(MPI_Status* status) {
  return is_ignored(status) ? nullptr : &out(status, "status");
}

/// Null for `MPI_STATUSES_IGNORE`. A null array passes, since that of an empty vector is null.
inline MPI_Status* wanted_statuses(MPI_Status* statuses) noexcept {
  return is_ignored(statuses) ? nullptr : statuses;
}

template <class Status>
Status& given_status(Status* status) {
  if (is_ignored(status))
    refuse(MPI_ERR_ARG, "it needs a status, and not MPI_STATUS_IGNORE");
  return out(status, "status");
}

} // namespace troupe::mpi
