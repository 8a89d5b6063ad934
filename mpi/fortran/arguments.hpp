// Conversions of Fortran's arguments, which the generated bindings use. Each object lasts until the
// end of the statement that calls the C function, and writes any result back then.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include <mpi.h>

// The common blocks of mpif.h.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
extern struct troupe_mpi_first_block {
  MPI_Fint bottom;
  MPI_Fint in_place;
  MPI_Status status_ignore;
} mpipriv1_;

extern struct troupe_mpi_second_block {
  MPI_Status statuses_ignore;
  MPI_Fint errcodes_ignore;
} mpipriv2_;

extern std::array<char, 2> mpiprivc_; ///< `MPI_ARGVS_NULL` and `MPI_ARGV_NULL`.
extern MPI_Fint mpifcmb5_;            ///< `MPI_UNWEIGHTED`.
extern MPI_Fint mpifcmb9_;            ///< `MPI_WEIGHTS_EMPTY`.
}
// NOLINTEND(readability-identifier-naming)

namespace troupe::mpi::fortran {

// NOLINTBEGIN(performance-no-int-to-ptr): the ABI has these constants as pointers.

inline void* buffer_of(void* given) noexcept {
  if (given == &mpipriv1_.in_place)
    return MPI_IN_PLACE;
  return given == &mpipriv1_.bottom ? MPI_BOTTOM : given;
}

inline MPI_Status* status_of(MPI_Status* given) noexcept {
  return given == &mpipriv1_.status_ignore || given == &mpipriv2_.statuses_ignore
             ? MPI_STATUS_IGNORE
             : given;
}

// NOLINTEND(performance-no-int-to-ptr)

template <class Weight>
Weight* weights_of(Weight* given) noexcept {
  if (given == &mpifcmb5_)
    return MPI_UNWEIGHTED;
  return given == &mpifcmb9_ ? MPI_WEIGHTS_EMPTY : given;
}

inline std::vector<MPI_Aint> addresses_in(const MPI_Fint* first, int count) {
  return {first, first + std::max(count, 0)};
}

/// A string without the blanks that pad it.
class text_in {
public:
  text_in(const char* first, std::size_t length, bool trims_start = false) : text_{first, length} {
    text_.erase(text_.find_last_not_of(' ') + 1);
    text_.erase(0, trims_start ? text_.find_first_not_of(' ') : 0);
  }

  operator const char*() const noexcept { return text_.c_str(); }

private:
  std::string text_;
};

inline int* codes_of(MPI_Fint* given) noexcept {
  return given == &mpipriv2_.errcodes_ignore ? MPI_ERRCODES_IGNORE : given;
}

/// An array of strings, as C has it.
class texts_in {
public:
  texts_in() = default;
  texts_in(const texts_in&) = delete;
  texts_in(texts_in&&) = default;

  /// Returns whether the string has more than blanks.
  bool add(const char* first, std::size_t length) {
    return !texts_.emplace_back(text_in{first, length, true}).empty();
  }

  operator char**() {
    pointers_.clear();
    for (std::string& each : texts_)
      pointers_.push_back(each.empty() ? nullptr : each.data());
    return pointers_.empty() ? nullptr : pointers_.data();
  }

private:
  std::vector<std::string> texts_;
  std::vector<char*> pointers_;
};

inline bool is_root(int root, MPI_Comm ranks) noexcept {
  int own = MPI_UNDEFINED;
  return PMPI_Comm_rank(ranks, &own) == MPI_SUCCESS && own == root;
}

inline texts_in names_in(const char* first, std::size_t length, int count) {
  texts_in names;
  for (int index = 0; index < count; ++index, first += length)
    names.add(first, length);
  return names;
}

/// A program's arguments, which end at a blank string. They are a row of a matrix that has one for
/// each of `programs`.
inline texts_in argument_list_in(const char* first, std::size_t length, int programs) {
  texts_in words;
  while (programs > 0 && first != &mpiprivc_[1] && words.add(first, length))
    first += length * static_cast<std::size_t>(programs);
  return words;
}

/// The arguments of `count` programs, each in a row of a matrix.
class argument_lists_in {
public:
  argument_lists_in(const char* first, std::size_t length, int count) {
    for (int row = 0; first != mpiprivc_.data() && row < count; ++row)
      lists_.push_back(
          argument_list_in(first + length * static_cast<std::size_t>(row), length, count));
    pointers_.assign(lists_.begin(), lists_.end());
  }

  operator char***() noexcept { return pointers_.empty() ? nullptr : pointers_.data(); }

private:
  std::vector<texts_in> lists_;
  std::vector<char**> pointers_;
};

/// A string that is padded with blanks, if the call writes it.
class text_out {
public:
  text_out(char* first, std::size_t length) : first_{first}, length_{length} {}
  text_out(const text_out&) = delete;
  text_out& operator=(const text_out&) = delete;

  ~text_out() {
    if (const std::size_t end = text_.find('\0'); end != std::string::npos)
      std::fill(first_ + text_.copy(first_, std::min(end, length_)), first_ + length_, ' ');
  }

  operator char*() noexcept { return text_.data(); }

private:
  char* first_;
  std::size_t length_;
  std::string text_ = std::string(MPI_MAX_LIBRARY_VERSION_STRING, ' ');
};

/// A result of type `T` in C, which `Back` turns into Fortran's integer.
template <class T, T (*Forth)(MPI_Fint), MPI_Fint (*Back)(T)>
class converted_out {
public:
  converted_out(MPI_Fint* result) : result_{result}, value_{Forth(*result)} {}
  converted_out(const converted_out&) = delete;
  converted_out& operator=(const converted_out&) = delete;
  ~converted_out() { *result_ = Back(value_); }

  operator T*() noexcept { return &value_; }

private:
  MPI_Fint* result_;
  T value_;
};

inline MPI_Aint widen_address(MPI_Fint value) noexcept {
  return value;
}

inline MPI_Fint narrow_address(MPI_Aint value) noexcept {
  return static_cast<MPI_Fint>(value);
}

/// C counts a string's terminator, except that 0 asks for the length alone.
inline int with_terminator(MPI_Fint length) noexcept {
  return length > 0 ? length + 1 : length;
}

inline MPI_Fint without_terminator(int length) noexcept {
  return length > 0 ? length - 1 : length;
}

using file_out = converted_out<MPI_File, PMPI_File_f2c, PMPI_File_c2f>;
using address_out = converted_out<MPI_Aint, widen_address, narrow_address>;
using length_out = converted_out<int, with_terminator, without_terminator>;

/// Indices of requests, which Fortran counts from 1: one, or `*count` of them.
class indices_out {
public:
  indices_out(MPI_Fint* first, MPI_Fint* count = nullptr) noexcept : first_{first}, count_{count} {
    *(count != nullptr ? count : first) = MPI_UNDEFINED;
  }
  indices_out(const indices_out&) = delete;
  indices_out& operator=(const indices_out&) = delete;

  ~indices_out() {
    for (int at = 0; at < (count_ != nullptr ? *count_ : 1); ++at)
      first_[at] += first_[at] >= 0 ? 1 : 0;
  }

  operator int*() const noexcept { return first_; }

private:
  MPI_Fint* first_;
  MPI_Fint* count_;
};

} // namespace troupe::mpi::fortran
