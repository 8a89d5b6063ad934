// The objects of the mock of libibverbs, and the work that it does for a NIC.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "tests/support/mock_verbs.hpp"

namespace troupe::test::mock {

struct device_context : verbs_context {
  mock_port* port;
  std::deque<ibv_async_event> events;
  int unacknowledged = 0;
};

struct completion_queue : ibv_cq {
  struct entry {
    ibv_wc completion;
    std::uint32_t places; ///< The places in the send queue that polling this entry frees.
  };

  std::deque<entry> entries;
  bool is_armed = false;
  int users = 0;
};

struct receive_queue : ibv_srq {
  struct entry {
    std::uint64_t id;
    ibv_sge memory;
  };

  std::deque<entry> entries;
  std::size_t depth = 0;
  int users = 0;
};

struct queue_pair : ibv_qp {
  struct request {
    ibv_send_wr posted;
    ibv_sge memory;
    std::vector<std::byte> inlined;
  };

  ibv_qp_cap limits{};
  std::uint32_t partner = 0;
  std::uint16_t partner_lid = 0;
  std::uint32_t places_taken = 0;
  std::uint32_t unsignalled = 0;
  std::deque<request> waiting;
};

struct memory_region : ibv_mr {
  std::uint64_t address;
  unsigned access;
};

struct objects {
  std::set<device_context*> contexts;
  std::map<std::uint32_t, queue_pair*> pairs;
  std::map<std::uint32_t, memory_region*> regions;
  std::uint32_t last_key = 0;
};

objects& live();
device_context& context_of(ibv_context* context);
std::uint16_t lid_of(const mock_port& port);

/// Notes `what`, and returns `code` as verbs do.
int refuse(const std::string& what, int code = EINVAL);

void raise(device_context& in, const ibv_async_event& event);

/// Does the pair's waiting requests, as far as it can.
void work_off(queue_pair& pair);

/// Fills in the calls of a context that post and poll.
void add_data_path(ibv_context_ops& calls);

} // namespace troupe::test::mock
