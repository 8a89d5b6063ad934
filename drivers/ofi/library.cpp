#include "drivers/ofi/library.hpp"

#include <dlfcn.h>

#include <stdexcept>
#include <system_error>

#include <fmt/format.h>

namespace troupe::drivers::ofi {
namespace {

library load() {
  const handlers_kept for_the_application;
  void* const handle = ::dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr)
    throw std::runtime_error{fmt::format("libfabric cannot be loaded: {}", ::dlerror())};
  library found{};
  const auto bind = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(::dlsym(handle, name));
    if (function == nullptr)
      throw std::runtime_error{fmt::format("libfabric has no {}", name)};
  };
  // Its structures only grow, and it allocates them itself, so a newer library suits these headers.
  bind(found.version, "fi_version");
  bind(found.getinfo, "fi_getinfo");
  bind(found.dupinfo, "fi_dupinfo");
  bind(found.freeinfo, "fi_freeinfo");
  bind(found.fabric, "fi_fabric");
  bind(found.strerror, "fi_strerror");
  return found;
}

/// Its codes are errno's, and some more.
class category final : public std::error_category {
public:
  const char* name() const noexcept override { return "libfabric"; }
  std::string message(int code) const override { return libfabric().strerror(code); }

  std::error_condition default_error_condition(int code) const noexcept override {
    return {code, code < FI_ERRNO_OFFSET ? std::generic_category() : *this};
  }
};

} // namespace

const library& libfabric() {
  static const library loaded = load();
  return loaded;
}

void check(long result, std::string_view call) {
  static const category errors;
  if (result < 0)
    throw std::system_error{static_cast<int>(-result), errors, std::string{call}};
}

} // namespace troupe::drivers::ofi
