#pragma once

#include <array>
#include <csignal>
#include <memory>
#include <string_view>

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

namespace troupe::drivers::ofi {

/// The few functions that libfabric exports; the rest of its interface is inline.
///
/// It is loaded on first need, since merely linking it costs every process a quarter of a second.
struct library {
  decltype(&::fi_version) version;
  decltype(&::fi_getinfo) getinfo;
  decltype(&::fi_dupinfo) dupinfo;
  decltype(&::fi_freeinfo) freeinfo;
  decltype(&::fi_fabric) fabric;
  decltype(&::fi_strerror) strerror;
  /// Its own cache of registrations may be on, so a key may stay valid after it has been closed.
  bool may_cache;
};

/// Throws `std::runtime_error` if it is not installed.
const library& libfabric();

/// Throws `std::system_error` if `result` is one of libfabric's negative codes.
void check(long result, std::string_view call);

/// Restores the signal handlers that the PSM libraries take on loading, and shm on opening.
class handlers_kept {
public:
  handlers_kept() noexcept {
    for (std::size_t i = 0; i < signals.size(); ++i)
      ::sigaction(signals[i], nullptr, &before_[i]);
  }

  handlers_kept(const handlers_kept&) = delete;
  handlers_kept& operator=(const handlers_kept&) = delete;

  ~handlers_kept() {
    for (std::size_t i = 0; i < signals.size(); ++i)
      ::sigaction(signals[i], &before_[i], nullptr);
  }

private:
  static constexpr std::array signals{SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGINT, SIGTERM};

  std::array<struct sigaction, signals.size()> before_{};
};

struct free_info {
  void operator()(fi_info* list) const noexcept { libfabric().freeinfo(list); }
};

using owned_info = std::unique_ptr<fi_info, free_info>;

struct close_object {
  template <class Object>
  void operator()(Object* object) const noexcept {
    ::fi_close(&object->fid);
  }
};

template <class Object>
using owned = std::unique_ptr<Object, close_object>;

/// Owns what `open` writes to its argument.
template <class Object, class Open>
owned<Object> opened(std::string_view call, Open open) {
  Object* made = nullptr;
  check(open(&made), call);
  return owned<Object>{made};
}

} // namespace troupe::drivers::ofi
