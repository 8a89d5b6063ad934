// Streams between the ranks of a job in the test's process.
#pragma once

#include "tests/support/job.hpp"

namespace troupe::test {

inline peer_map ranks_in(const job& ranks, std::initializer_list<int> listed) {
  std::vector<peer> peers;
  for (const int each : listed)
    peers.push_back(ranks.nodes.at(static_cast<std::size_t>(each)).id());
  return peer_map{peers};
}

/// Blocks are short, unless `options` has a size of its own.
inline stream end_at(const job& ranks, int rank, stream_options options) {
  if (options.block_size == stream_options{}.block_size)
    options.block_size = 64;
  return {ranks.nodes.at(static_cast<std::size_t>(rank)), "test", options};
}

inline stream writer_at(const job& ranks, int rank, std::initializer_list<int> to,
                        stream_options options = {}) {
  options.to = ranks_in(ranks, to);
  return end_at(ranks, rank, std::move(options));
}

inline stream reader_at(const job& ranks, int rank, std::initializer_list<int> from,
                        stream_options options = {}) {
  options.from = ranks_in(ranks, from);
  return end_at(ranks, rank, std::move(options));
}

inline void put(const stream& out, int number, std::uint64_t key = 0) {
  finish(out.write(std::vector{number}, {key}));
}

/// A whole stream of one block, whose close nobody awaits.
inline void put_and_close(const stream& out, int number) {
  put(out, number);
  out.close().detach();
}

inline block next_block(const stream& in) {
  return in.borrow({patience}).take();
}

/// The first number of the next block, which is then acknowledged.
inline int next_number(const stream& in) {
  const block next = next_block(in);
  REQUIRE(next.kind == block_kind::data);
  return next.records<int>().front();
}

/// All numbers up to the end.
inline std::vector<int> drain(const stream& in) {
  std::vector<int> numbers;
  while (const block next = next_block(in))
    for (const int each : next.records<int>())
      numbers.push_back(each);
  return numbers;
}

/// Returns once each of the two ranks has handled the other's messages, and the answers to its own.
inline void converse(const job& ranks, int one, int other) {
  for (int round = 0; round < 2; ++round) {
    catch_up(ranks[one], ranks[other]);
    catch_up(ranks[other], ranks[one]);
  }
}

} // namespace troupe::test
