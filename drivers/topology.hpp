#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

struct hwloc_topology;

namespace troupe::drivers {

/// The part of this host that the process may use, as hwloc sees it.
class topology {
public:
  /// What must be accurate. Some details of processors need this thread to run on each.
  enum class scope : std::uint8_t { processors, memories };

  /// Throws `std::system_error`.
  explicit topology(scope wanted = scope::processors);

  struct level {
    std::string name;
    int count;
    std::string detail; ///< A cache's size or a memory's, or a package's model.
  };

  /// Packages, memories, caches, cores and processors.
  std::vector<level> levels() const;

  /// Divides the processors among `ranks` so that they share as little as they can, and returns the
  /// system's numbers of each rank's.
  std::vector<std::vector<unsigned>> divide(int ranks) const;

  /// Confines this process to `processors`. Returns false if the system refuses.
  bool bind(const std::vector<unsigned>& processors) const noexcept;

  int numa_nodes() const noexcept;

  /// The NUMA node of the page at `address`; 0 if that is not known.
  int numa_node_of(const void* address) const noexcept;

  /// Whole pages, on a NUMA node unless that is -1. Null if there are none.
  static std::shared_ptr<void> allocate(const std::shared_ptr<const topology>& host, int numa_node,
                                        std::size_t bytes);

private:
  std::unique_ptr<hwloc_topology, void (*)(hwloc_topology*)> host_;
};

/// A device, by the system's name for it, and by its address on the PCI bus if that is known.
struct bus_device {
  std::string name;
  std::string bus_address = {};
};

/// How far each device lies from this thread's processors: 0 if beside one of them or unknown, 1 if
/// in the same package, and otherwise 2. If there is a GPU at `gpu_address`, up to 2 more for the
/// way to that: 1 through a host bridge, and 2 between processors. Throws `std::system_error`.
std::vector<int> distances_to(const std::vector<bus_device>& devices,
                              const std::string& gpu_address);

/// The number of the package that this process is bound within; -1 if none, or unknown.
int own_package() noexcept;

} // namespace troupe::drivers
