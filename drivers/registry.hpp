#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <troupe/driver.hpp>
#include <troupe/node.hpp>

#include "drivers/advice.hpp"
#include "protocols/link_plan.hpp"
#include "protocols/settings.hpp"

namespace troupe::drivers {

class mapping_watch;
class shared_heap;

/// A node's place among the ranks of its job that share its machine.
struct local_place {
  int rank = 0;
  int size = 1;
};

/// What a node gives to the drivers that come with Troupe.
struct resources {
  const protocols::settings& settings;
  std::shared_ptr<shared_heap> heap;
  bool spans_hosts = false;
  bool only_self = false;
  std::shared_ptr<std::mutex> registering = {}; ///< The same for all of a node's lanes.
  bool has_outsiders = false; ///< It is a service or a client, so it meets peers outside its job.
  bool job_spans_hosts = false;
  local_place local = {};

  /// The watch that a registration cache needs, started on first use. Null if caching is off or
  /// impossible.
  std::shared_ptr<mapping_watch> mappings() const;

  mutable std::optional<std::shared_ptr<mapping_watch>> started_watch = {};
};

struct named_driver {
  std::string name;
  std::unique_ptr<driver> instance;
  std::string interface = {}; ///< The network interface, if not the device in its name.
  bool loopback = false;
  std::vector<advice> advised = {};
  bool locks = false;         ///< It registers memory with a NIC.
  std::string why_unfit = {}; ///< Of a port that has no instance.
};

/// A node's drivers.
struct driver_set {
  struct rail {
    protocols::rail_end end;
    bool for_this_host; ///< Whether peers on this host are offered it.
    std::unique_ptr<driver> instance;
    bool locks = false; ///< As in `named_driver`.
  };

  std::vector<rail> rails;
  std::vector<protocols::link_plan::refusal> unavailable;
  std::uint64_t memcpy_bandwidth = 8'000'000'000; ///< Unless the profile has one.
  std::vector<std::string> profiled = {};         ///< The rails that the profile names.
  std::vector<std::string> warnings = {};
  std::vector<advice> advised = {};   ///< By the drivers themselves.
  std::string collective_driver = {}; ///< Groups try it first, unless a setting names one.
  bool shares_heap = false;           ///< Peers on this host can map the node's heap.
};

/// Throws `errc::invalid_setting` if the `drivers` setting names an unknown one.
void check_driver_names(const protocols::settings& settings, const node_options& options);

/// Makes the drivers that the settings allow, among Troupe's and those of `options`. On one host, a
/// network driver is made only if a setting names it. Throws `errc::invalid_setting` if something
/// that they name is absent.
driver_set make_drivers(const resources& node, const node_options& options);

std::unique_ptr<driver> make_self_driver(const resources& node);
std::unique_ptr<driver> make_shm_driver(const resources& node);

// These make a rail for each NIC, or throw `std::runtime_error` to say why there is none.
std::vector<named_driver> make_tcp_drivers(const resources& node);
std::vector<named_driver> make_ofi_drivers(const resources& node);
std::vector<named_driver> make_verbs_drivers(const resources& node);

std::vector<std::string> rdma_device_names();

/// Whether this host has a device for verbs or for one of libfabric's providers.
bool has_fabric();

} // namespace troupe::drivers
