#include "mpi/objects/failure.hpp"

#include <troupe/error.hpp>

namespace troupe::mpi {
namespace {

int class_of(errc code) noexcept {
  switch (code) {
  case errc::truncated:
    return MPI_ERR_TRUNCATE;
  case errc::peer_lost:
  case errc::invalid_key: // After a loss, ranks free windows and files without waiting for others.
    return MPIX_ERR_PROC_FAILED;
  case errc::revoked:
    return MPIX_ERR_REVOKED;
  case errc::invalid_rank:
    return MPI_ERR_RANK;
  case errc::invalid_argument:
    return MPI_ERR_ARG;
  case errc::out_of_memory:
    return MPI_ERR_NO_MEM;
  case errc::mismatch:
    return MPI_ERR_NOT_SAME;
  case errc::out_of_bounds:
    return MPI_ERR_RMA_RANGE;
  case errc::internal:
    return MPI_ERR_INTERN;
  default:
    return MPI_ERR_OTHER;
  }
}

} // namespace

void throw_failure(int error_class, fmt::string_view text, fmt::format_args values) {
  throw failure{error_class, fmt::vformat(text, values)};
}

bool is_survivable(const std::exception& thrown) {
  const int its_class = class_of(thrown);
  return its_class == MPIX_ERR_REVOKED || its_class == MPIX_ERR_PROC_FAILED;
}

failure failure_of(const std::exception& thrown, int owner) {
  const auto* const own = dynamic_cast<const failure*>(&thrown);
  failure made = own != nullptr ? *own : failure{class_of(thrown), thrown.what()};
  if (const auto* const engines = dynamic_cast<const error*>(&thrown);
      engines != nullptr && engines->code() == errc::peer_lost)
    made.blamed = engines->identity();
  made.owner = made.owner != 0 ? made.owner : owner;
  return made;
}

void check_callback(int code, const char* what) {
  if (code == MPI_SUCCESS)
    return;
  failure returned{code, fmt::format("the {} has returned the error {}", what, code)};
  returned.is_from_callback = true;
  throw failure{returned};
}

int class_of(const std::exception& thrown) noexcept {
  if (const auto* const own = dynamic_cast<const failure*>(&thrown))
    return own->code;
  if (const auto* const engines = dynamic_cast<const error*>(&thrown))
    return class_of(static_cast<errc>(engines->code().value()));
  const bool lacks_memory = dynamic_cast<const std::bad_alloc*>(&thrown) != nullptr ||
                            dynamic_cast<const std::length_error*>(&thrown) != nullptr;
  return lacks_memory ? MPI_ERR_NO_MEM : MPI_ERR_OTHER;
}

} // namespace troupe::mpi
