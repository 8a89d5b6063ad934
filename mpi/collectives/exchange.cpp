#include "mpi/collectives/exchange.hpp"

#include <numeric>

namespace troupe::mpi {

exchange::exchange(communicator& ranks) noexcept
    : ranks_{ranks}, tag_{communicator::tag_for(internal_tag::exchange, ++ranks.exchanges << 20)} {}

void exchange::add(std::vector<transfer>& list, int rank, const data& block, int slot) const {
  if (rank != MPI_PROC_NULL)
    list.push_back({ranks_.peer_at(rank, MPI_ERR_ROOT), tag_ + static_cast<std::uint64_t>(slot),
                    block.memory()});
}

exchange& exchange::send(int rank, const data& block, int slot) {
  add(sends_, rank, block, slot);
  return *this;
}

exchange& exchange::receive(int rank, const data& block, int slot) {
  add(receives_, rank, block, slot);
  return *this;
}

exchange& exchange::send_to_all(const data& block) {
  for_all_ = block.memory();
  return *this;
}

exchange& exchange::send_to_each(const blocks& all) {
  for (int rank = 0; rank < ranks_.peers; ++rank)
    send(rank, all.at(rank));
  return *this;
}

exchange& exchange::receive_from_each(const blocks& all) {
  for (int rank = 0; rank < ranks_.peers; ++rank)
    receive(rank, all.at(rank));
  return *this;
}

operation exchange::start() {
  operation all;
  operation_details& more = all.details();
  std::vector<std::uint64_t> expected;
  for (const auto& [rank, tag, memory] : receives_) {
    more.others.push_back(ranks_.internal.recv(rank, tag, memory));
    expected.push_back(memory.size());
  }
  for (const auto& [rank, tag, memory] : sends_)
    more.others.push_back(ranks_.internal.send(rank, tag, memory));
  if (for_all_) {
    std::vector<int> recipients(static_cast<std::size_t>(ranks_.peers));
    std::iota(recipients.begin(), recipients.end(), ranks_.first_peer);
    more.others.push_back(ranks_.internal.multicast(recipients, tag_, *for_all_));
  }
  // A longer message has failed its receive.
  more.then = [&more, expected = std::move(expected), first = ranks_.first_peer] {
    for (std::size_t index = 0; index < expected.size(); ++index)
      if (const status came = more.others[index].wait(); came.bytes != expected[index])
        refuse(MPI_ERR_NOT_SAME, "rank {} has given {} bytes, but this rank takes {}",
               came.source - first, came.bytes, expected[index]);
  };
  return all;
}

} // namespace troupe::mpi
