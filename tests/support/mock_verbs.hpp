// Stands in for libibverbs and the kernel, with InfiniBand ports that have every option. It carries
// packets between the queue pairs of one process, refuses what the kernel would, and notes what it
// is asked.
#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include <infiniband/verbs.h>

namespace troupe::test {

/// A device with one port.
struct mock_port {
  std::string name = "mock0";
  int fabric = 0;       ///< Only ports on one fabric reach each other. No port reports its fabric.
  bool is_dead = false; ///< It is active, but carries nothing.
  std::uint8_t flags = 0;
  std::vector<std::uint16_t> partitions = {0xffff};
  ibv_port_state state = IBV_PORT_ACTIVE;
};

/// How the mock behaves, and what it has been asked. While a node runs, hold `mock_verbs_mutex`.
struct verbs_world {
  struct registration {
    std::uint64_t address;
    std::size_t bytes;
    unsigned access;
  };

  struct posted_request {
    std::uint32_t pair; ///< The queue pair's number, from 1.
    ibv_wr_opcode opcode;
    bool is_inline;
  };

  std::vector<mock_port> ports = {{}};
  int dma_buf_error = 0;
  bool knows_dma_bufs = true;
  bool has_peer_memory = false;
  bool fails_polls = false;
  bool holds_completions = false;
  ibv_fork_status forking = IBV_FORK_DISABLED;

  std::vector<std::string> refusals = {}; ///< What was refused, and no driver should have asked.
  std::vector<int> queue_depths = {};
  std::vector<std::uint32_t> receive_depths = {};
  std::vector<ibv_qp_cap> pairs = {};
  std::vector<std::uint16_t> partition_indexes = {};
  std::vector<ibv_ah_attr> paths = {};
  std::vector<registration> registrations = {}; ///< Apart from dma-bufs.
  std::vector<std::uint64_t> dma_buf_offsets = {};
  std::vector<ibv_advise_mr_advice> advice = {};
  std::vector<posted_request> posted = {};
  std::size_t thread_domains = 0;
  std::size_t doorbells = 0;
  std::size_t refills = 0; ///< Calls that post receives.
  std::size_t receives = 0;
  std::size_t live_registrations = 0;
};

verbs_world& mock_verbs();
std::recursive_mutex& mock_verbs_mutex();

/// Raises an asynchronous event for every queue pair, or else in every open context.
void raise_verbs_event(ibv_event_type kind);

} // namespace troupe::test
