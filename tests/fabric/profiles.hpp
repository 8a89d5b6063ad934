// The rules of providers that need hardware, from their manual pages and sources in libfabric 2.6.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include <rdma/fabric.h>

namespace troupe::test::fabric {

enum class waiting : std::uint8_t {
  works,
  refused,    ///< A queue with a wait object cannot be opened.
  absent,     ///< It opens, but has no descriptor.
  never_wakes ///< It has a descriptor, and `fi_trywait` succeeds, but nothing signals it.
};

/// What `fi_writemsg` does with `FI_REMOTE_CQ_DATA`.
enum class immediates : std::uint8_t { carried, refused, dropped };

struct profile {
  std::string_view fabric;
  std::string_view provider;
  std::string_view domain; ///< A NIC's number follows.
  std::uint32_t version;
  int mr_mode;
  std::uint64_t mode;
  std::size_t inject_size;
  waiting waits;
  immediates immediate;
  std::size_t longest_send = 0; ///< If it is less than `max_msg_size`. Only an option tells it.
  bool aborts_without_event_queue = false;
};

inline constexpr int like_verbs = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;

/// A provider lists all its fabrics, in this order. A fabric can also be chosen alone.
inline constexpr std::array<profile, 5> profiles{{
    {"efa-direct", "efa", "rdmap", FI_VERSION(2, 1), like_verbs, FI_CONTEXT2, 32, waiting::works,
     immediates::carried, 8928, true},
    {"efa", "efa", "rdmap", FI_VERSION(2, 1), like_verbs, 0, 4096, waiting::refused,
     immediates::carried, 0, true},
    {"cxi", "cxi", "cxi", FI_VERSION(1, 21), FI_MR_ENDPOINT | FI_MR_ALLOCATED | FI_MR_PROV_KEY, 0,
     192, waiting::works, immediates::refused},
    {"opx", "opx", "hfi1_", FI_VERSION(1, 21), 0, FI_CONTEXT2, 16, waiting::absent,
     immediates::dropped},
    {"psm3", "psm3", "irdma", FI_VERSION(1, 21), 0, FI_CONTEXT, 64, waiting::never_wakes,
     immediates::carried},
}};

/// What a test can have happen next, by `test_fabric_inject`.
enum class fault : std::uint8_t {
  none,
  send,     ///< A send fails after it has been posted.
  internal, ///< The provider meets an error that belongs to no operation.
  queue,    ///< Completion queues cannot be read, from now on.
};

} // namespace troupe::test::fabric

extern "C" void test_fabric_inject(troupe::test::fabric::fault next);
