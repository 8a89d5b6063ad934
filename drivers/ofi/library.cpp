#include "drivers/ofi/library.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <stdexcept>
#include <system_error>

#include <fmt/format.h>

namespace troupe::drivers::ofi {
namespace {

/// libfabric's cache of registrations keeps closed keys valid, and rewrites libc's `munmap` and
/// `madvise` while other threads may be running them. Troupe has a cache of its own. Only an
/// environment variable turns libfabric's off, and the first query reads that. Returns whether the
/// cache is off.
bool start_without_cache(const library& loaded) {
  constexpr const char* variable = "FI_MR_CACHE_MAX_COUNT";
  if (const char* const chosen = std::getenv(variable))
    return std::string_view{chosen} == "0";
  if (::setenv(variable, "0", 0) != 0)
    return false;
  fi_info* providers = nullptr;
  loaded.getinfo(loaded.version(), nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, &providers);
  loaded.freeinfo(providers);
  // Other programs that this one starts may want that cache.
  ::unsetenv(variable);
  return true;
}

library load() {
  const handlers_kept for_the_application;
  constexpr const char* file = "libfabric.so.1";
  const bool has_other_user = ::dlopen(file, RTLD_NOW | RTLD_NOLOAD) != nullptr;
  void* const handle = ::dlopen(file, RTLD_NOW | RTLD_LOCAL);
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
  found.may_cache = has_other_user || !start_without_cache(found);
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
