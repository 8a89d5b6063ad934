#include "mpi/point_to_point/status.hpp"

#include "implementations.hpp"
#include "mpi/datatypes/datatype.hpp"

namespace troupe::mpi {
namespace {

MPI_Count bytes_in(const MPI_Status& status) noexcept {
  return MPI_Count{static_cast<unsigned>(status.count_hi_and_cancelled) >> 1} << 32 |
         static_cast<unsigned>(status.count_lo);
}

enum class measure : std::uint8_t { bytes, elements };

MPI_Count amount_of(const datatype& type, measure unit) noexcept {
  return unit == measure::bytes ? type.size() : type.basic_elements;
}

/// Converts between the bytes and the basic elements at the start of items of `type`. Nothing if
/// they end inside an element.
std::optional<MPI_Count> convert(const datatype& type, MPI_Count amount, measure from, measure to) {
  if (amount == 0 || type.size() == 0)
    return amount == 0 ? std::optional{0L} : std::nullopt;
  MPI_Count result = product_of(amount / amount_of(type, from), amount_of(type, to));
  amount %= amount_of(type, from);
  for (const auto& [part, count] : type.signature) {
    const MPI_Count taken = std::min(amount, count * amount_of(*part, from));
    const auto its = convert(*part, taken, from, to);
    if (!its)
      return its;
    result += *its;
    amount -= taken;
  }
  return amount == 0 ? std::optional{result} : std::nullopt;
}

} // namespace

void get_count(const MPI_Status& status, datatype& type, MPI_Count& count) {
  const MPI_Count bytes = bytes_in(status);
  if (type.size() == 0)
    count = bytes == 0 ? 0 : MPI_UNDEFINED;
  else
    count = bytes % type.size() == 0 ? bytes / type.size() : MPI_UNDEFINED;
}

void get_elements(const MPI_Status& status, datatype& type, MPI_Count& count) {
  count =
      convert(type, bytes_in(status), measure::bytes, measure::elements).value_or(MPI_UNDEFINED);
}

void status_set_elements(MPI_Status& status, datatype& type, MPI_Count count) {
  const bool was_cancelled = (status.count_hi_and_cancelled & 1) != 0;
  const auto bytes = convert(type, counted(count, "count"), measure::elements, measure::bytes);
  set_bytes(status, static_cast<std::uint64_t>(bytes.value_or(0)));
  status_set_cancelled(status, was_cancelled);
}

void test_cancelled(const MPI_Status& status, bool& flag) {
  flag = (status.count_hi_and_cancelled & 1) != 0;
}

void status_set_cancelled(MPI_Status& status, bool flag) {
  status.count_hi_and_cancelled = (status.count_hi_and_cancelled & ~1) | (flag ? 1 : 0);
}

void status_get_source(const MPI_Status& status, int& source) {
  source = status.MPI_SOURCE;
}

void status_get_tag(const MPI_Status& status, int& tag) {
  tag = status.MPI_TAG;
}

void status_get_error(const MPI_Status& status, int& code) {
  code = status.MPI_ERROR;
}

void status_set_source(MPI_Status& status, int source) {
  status.MPI_SOURCE = source;
}

void status_set_tag(MPI_Status& status, int tag) {
  status.MPI_TAG = tag;
}

void status_set_error(MPI_Status& status, int code) {
  status.MPI_ERROR = code;
}

} // namespace troupe::mpi
