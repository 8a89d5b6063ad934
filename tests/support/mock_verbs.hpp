// Stands in for libibverbs, as one InfiniBand port with every option, and notes what it is asked.
#pragma once

#include <cstdint>
#include <vector>

#include <infiniband/verbs.h>

namespace troupe::test {

struct verbs_requests {
  struct registration {
    std::uint64_t address;
    std::size_t bytes;
    unsigned access;
  };

  std::vector<int> queue_depths;
  std::vector<std::uint32_t> receive_depths;
  std::vector<ibv_qp_cap> pairs;
  std::vector<ibv_ah_attr> paths;
  std::vector<registration> registrations; ///< Apart from dma-bufs.
  std::vector<std::uint64_t> dma_buf_offsets;
  std::vector<ibv_advise_mr_advice> advice;
  std::vector<std::uint32_t> posted_to; ///< The numbers of queue pairs, from 1.
  std::size_t thread_domains = 0;
  bool refuses_dma_bufs = false;
};

verbs_requests& verbs_asked();

} // namespace troupe::test
