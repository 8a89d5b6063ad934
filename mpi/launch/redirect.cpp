// An audit library of the dynamic loader (see rtld-audit(7)), which mpiexec names in LD_AUDIT. When
// a program asks for one of MPICH's libraries, it gets the one of that name beside this library.
//
// LD_LIBRARY_PATH would lose to an RPATH. LD_PRELOAD would load the engine into every shell and
// tool of the job, and would come before the profilers that a program links.

#include <elf.h>
#include <link.h>

#include <array>
#include <cstdint>

namespace {

// There is no C library here.

constexpr std::array redirected{"libmpi.so.12", "libmpich.so.12", "libmpifort.so.12",
                                "libmpichfort.so.12"};

const char* base_name(const char* path) {
  const char* name = path;
  for (; *path != '\0'; ++path)
    name = *path == '/' ? path + 1 : name;
  return name;
}

bool is_same(const char* one, const char* other) {
  for (; *one == *other; ++one, ++other)
    if (*one == '\0')
      return true;
  return false;
}

std::array<char, 4096> own_path;
char* own_name = nullptr; ///< Where the file's name starts in `own_path`.

const char* value_in(const char* entry, const char* prefix) {
  for (; *prefix != '\0'; ++prefix, ++entry)
    if (*entry != *prefix)
      return nullptr;
  return entry;
}

/// The loader gives a library's constructor the arguments of `main`. mpiexec puts this library
/// first in LD_AUDIT.
[[gnu::constructor]] void find_own_folder(int /*count*/, char** /*arguments*/, char** environment) {
  constexpr std::size_t longest_name = 32;
  for (; *environment != nullptr; ++environment) {
    const char* next = value_in(*environment, "LD_AUDIT=");
    for (char* to = own_path.data();
         next != nullptr && *next != '\0' && *next != ':' && to != own_path.end() - longest_name;)
      own_name = (*to++ = *next++) == '/' ? to : own_name;
  }
}

} // namespace

extern "C" {

unsigned la_version(unsigned version) {
  return version < LAV_CURRENT ? version : LAV_CURRENT;
}

// NOLINTNEXTLINE(readability-non-const-parameter): <link.h> declares it so.
char* la_objsearch(const char* name, std::uintptr_t* /*cookie*/, unsigned flag) {
  for (const char* each : redirected) {
    if (flag != LA_SER_ORIG || own_name == nullptr || !is_same(base_name(name), each))
      continue;
    for (char* to = own_name; (*to++ = *each++) != '\0';) {
    }
    return own_path.data();
  }
  return const_cast<char*>(name);
}
}
