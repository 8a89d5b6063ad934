#include "drivers/gpu/gpu_code.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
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

bool is_cuda_code(const dl_phdr_info& object) noexcept {
  // The program itself has no name.
  return *object.dlpi_name == '\0' ? names_cuda_driver(object)
                                   : std::strstr(object.dlpi_name, "libcuda") != nullptr;
}

bool is_hip_runtime(const dl_phdr_info& object) noexcept {
  return std::strstr(object.dlpi_name, "libamdhip64") != nullptr;
}

/// Whether the program, or a library that it has loaded, `Matches`.
template <auto Matches>
bool has_loaded() noexcept {
  const auto visit = [](dl_phdr_info* object, std::size_t /*size*/, void* /*state*/) {
    return Matches(*object) ? 1 : 0;
  };
  return ::dl_iterate_phdr(visit, nullptr) != 0;
}

/// Such a program starts MPI when its script imports that, and may import a GPU's library later.
bool is_interpreter() noexcept {
  return std::ranges::any_of(std::array{"Py_Initialize", "jl_init"}, [](const char* name) {
    return ::dlsym(RTLD_DEFAULT, name) != nullptr;
  });
}

bool has_linked_runtime() noexcept {
  return ::dlsym(RTLD_DEFAULT, "troupe_make_gpu_runtime") != nullptr;
}

/// How many libraries have ever been loaded.
unsigned long long count_loads() noexcept {
  unsigned long long loads = 0;
  ::dl_iterate_phdr(
      [](dl_phdr_info* first, std::size_t /*size*/, void* out) {
        *static_cast<unsigned long long*>(out) = first->dlpi_adds;
        return 1;
      },
      &loads);
  return loads;
}

/// The drivers that were loaded when one thread last looked.
struct loaded_drivers {
  unsigned long long loads = 0;
  int (*count_cuda_devices)(int*) = nullptr; ///< It fails until somebody has called `cuInit`.
  bool has_other = false;                    ///< One that cannot be asked whether it has started.
};

loaded_drivers find_drivers(unsigned long long loads) noexcept {
  // It is never closed, so that the function stays loaded.
  void* const cuda = ::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return {loads,
          reinterpret_cast<int (*)(int*)>(cuda != nullptr ? ::dlsym(cuda, "cuDeviceGetCount")
                                                          : nullptr),
          has_linked_runtime() || has_loaded<is_hip_runtime>()};
}

} // namespace

bool host_has_gpu() noexcept {
  return std::ranges::any_of(std::array{"/dev/nvidiactl", "/dev/kfd", "/dev/dxg"},
                             [](const char* device) { return ::access(device, F_OK) == 0; });
}

bool has_gpu_code() noexcept {
  return has_linked_runtime() ||
         (host_has_gpu() &&
          (is_interpreter() || has_loaded<is_hip_runtime>() || has_loaded<is_cuda_code>()));
}

/// A yes is not remembered. CUDA's driver stops answering in a forked child and as the process
/// exits, and locating a host buffer would then fail.
bool has_started_gpu() noexcept {
  thread_local loaded_drivers seen;
  int devices = 0;
  const auto has_started = [&] {
    return seen.has_other ||
           (seen.count_cuda_devices != nullptr && seen.count_cuda_devices(&devices) == 0);
  };
  if (has_started())
    return true;
  const unsigned long long loads = count_loads();
  if (loads == seen.loads)
    return false;
  seen = find_drivers(loads);
  return has_started();
}

} // namespace troupe::drivers
