#include "drivers/gpu/gpu_code.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <string_view>

namespace troupe::drivers {
namespace {

/// nvcc links CUDA's runtime statically, and that loads the driver by this name on first use.
bool names_cuda_driver(const dl_phdr_info& program) noexcept {
  return std::ranges::any_of(
      std::span{program.dlpi_phdr, program.dlpi_phnum}, [&](const ElfW(Phdr) & segment) {
        return segment.p_type == PT_LOAD && (segment.p_flags & (PF_R | PF_W)) == PF_R &&
               std::string_view{std::bit_cast<const char*>(program.dlpi_addr + segment.p_vaddr),
                                segment.p_filesz}
                       .find("libcuda.so") != std::string_view::npos;
      });
}

int is_gpu_code(dl_phdr_info* object, std::size_t /*size*/, void* /*state*/) noexcept {
  const std::string_view name = object->dlpi_name;
  const auto is_named = [&](const char* library) {
    return name.find(library) != std::string_view::npos;
  };
  const bool found = name.empty()
                         ? names_cuda_driver(*object)
                         : std::ranges::any_of(std::array{"libcuda", "libamdhip64"}, is_named);
  return found ? 1 : 0;
}

} // namespace

bool host_has_gpu() noexcept {
  return std::ranges::any_of(std::array{"/dev/nvidiactl", "/dev/kfd", "/dev/dxg"},
                             [](const char* device) { return ::access(device, F_OK) == 0; });
}

bool has_gpu_code() noexcept {
  return ::dlsym(RTLD_DEFAULT, "troupe_make_gpu_runtime") != nullptr ||
         (host_has_gpu() && ::dl_iterate_phdr(is_gpu_code, nullptr) != 0);
}

} // namespace troupe::drivers
