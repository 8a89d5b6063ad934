#include <troupe/completion.hpp>

#include "implementations.hpp"
#include "mpi/collectives/buffers.hpp"
#include "mpi/collectives/exchange.hpp"
#include "mpi/collectives/operators.hpp"
#include "mpi/datatypes/packing.hpp"

namespace troupe::mpi {
namespace {

/// The memory of a rank's operand, which in place is that of the result.
layout operand_of(const void* sent, const data& result) {
  const data operand{sent, result.count, result.type};
  return operand.is_in_place() ? result.memory() : distinct_memory(operand, result.address);
}

/// The bytes of a reduction that go to one rank of the other side.
struct share_of_result {
  int rank;
  std::uint64_t offset;
  std::uint64_t bytes;
};

/// Reduces `operand` on this side, whose first rank then deals it to the other. Adds that to `all`.
void reduce_across(operation& all, const layout& operand, byte_operator how, communicator& ranks,
                   std::uint64_t tag, std::vector<share_of_result> shares) {
  auto reduced = ranks.own_side->reduce(0, packed(operand), std::move(how));
  if (ranks.rank() != 0) {
    all.pending = std::move(reduced);
    return;
  }
  // The other side must not wait until this rank next calls MPI.
  promise dealt{"a reduction on an intercommunicator"};
  all.pending = std::move(dealt.awaited);
  const auto failed = std::make_shared<std::optional<error>>();
  std::move(reduced).signal(handler{
      [=, number = dealt.number, over = ranks.internal, shares = std::move(shares)](event done) {
        *failed = done.failure;
        // After a failure each gets nothing, which it takes for one.
        const buffer result = done.failure ? buffer{} : done.take<buffer>();
        for (const auto& [rank, offset, bytes] : shares)
          forget(over.send(rank, tag, done.failure ? buffer{} : result.slice(offset, bytes)));
        promise::fulfil(number);
      }});
  all.details().then = [failed, checks = std::move(all.details().then)] {
    if (*failed)
      throw error{**failed};
    checks();
  };
}

/// One side does not know how the other divides the result, so every rank there gets the whole, and
/// keeps the `result` from `offset` on.
operation scatter_across(const layout& operand, byte_operator how, const layout& result,
                         std::uint64_t offset, communicator& ranks) {
  const auto whole = std::make_shared<buffer>(operand.size());
  exchange messages{ranks};
  operation all =
      messages.receive(0, {whole->data(), static_cast<MPI_Count>(whole->size()), MPI_BYTE}).start();
  std::vector<share_of_result> shares;
  shares.reserve(static_cast<std::size_t>(ranks.peers));
  for (int rank = 0; rank < ranks.peers; ++rank)
    shares.push_back({ranks.first_peer + rank, 0, operand.size()});
  all.details().then = [=, checks = std::move(all.details().then)] {
    checks();
    if (result.size() != 0)
      result.scatter(0, std::span{*whole}.subspan(offset, result.size()));
  };
  reduce_across(all, operand, std::move(how), ranks, messages.tag(), std::move(shares));
  return all;
}

/// `length_of(rank)` is how many items that rank gets.
template <class Length>
operation scatter_reduction(const void* sent, void* received, Length length_of, datatype& type,
                            reduce_op& op, communicator& ranks) {
  byte_operator how = operator_on(op, type);
  MPI_Count total = 0;
  MPI_Count before = 0;
  bool is_even = true;
  for (int rank = 0; rank < ranks.size(); ++rank) {
    before = rank == ranks.rank() ? total : before;
    total = sum_of(total, counted(length_of(rank), "a count"));
    is_even = is_even && length_of(rank) == length_of(0);
  }
  const data own{received, length_of(ranks.rank()), type.handle};
  const data operand{sent, total, type.handle};
  if (ranks.is_inter())
    return scatter_across(operand.memory(), std::move(how), own.memory(),
                          static_cast<std::uint64_t>(before * type.size()), ranks);
  const auto start = [&](auto&& in, const auto& out) -> request {
    if (is_even)
      return ranks.ranks.reduce_scatter(std::forward<decltype(in)>(in), out, std::move(how));
    ranks.sent_counts.assign(ranks.size(), [&](int rank) {
      return product_of(length_of(rank), type.size() / how.type.size);
    });
    return ranks.ranks.reduce_scatter(std::forward<decltype(in)>(in), ranks.sent_counts, out,
                                      std::move(how));
  };
  // In place, MPI has the result at the start of the buffer, and the engine in this rank's block.
  if (operand.is_in_place())
    return {start(packed(data{received, total, type.handle}.memory()), own.memory())};
  return start_with(distinct_memory(operand, own.count != 0 ? received : nullptr), own.memory(),
                    start);
}

struct plain_reduction : plain_buffers {
  builtin_reduction how;
};

/// As `plainly`, for one of the engine's own operators. It takes a call in place too.
std::optional<plain_reduction> reduce_plainly(const communicator& ranks, const void* sent,
                                              const data& result, bool has_result,
                                              const reduce_op& op) {
  const data operand{sent, result.count, result.type};
  const bool is_in_place = has_result && operand.is_in_place();
  const auto plain = plainly(ranks, operand, is_in_place ? 0 : 1, result, has_result ? 1 : 0);
  const auto how = plain ? builtin_for(op.handle, find<datatype>(result.type)) : std::nullopt;
  if (!plain || !how)
    return std::nullopt;
  return plain_reduction{{is_in_place ? plain->out : plain->in, plain->out}, *how};
}

[[gnu::noinline]] operation start_any_reduce(const void* sent, const data& result, reduce_op& op,
                                             int root, communicator& ranks) {
  const data operand{sent, result.count, result.type};
  if (ranks.is_inter()) {
    exchange messages{ranks};
    if (root == MPI_ROOT || root == MPI_PROC_NULL)
      return messages.receive(root == MPI_ROOT ? 0 : root, result).start();
    const layout memory = operand.memory();
    operation all = messages.start();
    reduce_across(all, memory, operator_on(op, find<datatype>(result.type)), ranks, messages.tag(),
                  {{ranks.peer_at(root, MPI_ERR_ROOT), 0, memory.size()}});
    return all;
  }
  byte_operator how = operator_on(op, find<datatype>(result.type));
  const auto start = [&](const auto& in, const auto& out) {
    return ranks.ranks.reduce(root, in, out, std::move(how));
  };
  if (ranks.peer_at(root, MPI_ERR_ROOT) != ranks.rank())
    return start_with(operand.memory(), {}, start);
  return start_with(operand_of(sent, result), result.memory(), start);
}

[[gnu::noinline]] operation start_any_allreduce(const void* sent, const data& result, reduce_op& op,
                                                communicator& ranks) {
  byte_operator how = operator_on(op, find<datatype>(result.type));
  if (ranks.is_inter())
    return scatter_across(data{sent, result.count, result.type}.memory(), std::move(how),
                          result.memory(), 0, ranks);
  return start_with(operand_of(sent, result), result.memory(),
                    [&](const auto& in, const auto& out) {
                      return ranks.ranks.allreduce(in, out, std::move(how));
                    });
}

} // namespace

[[gnu::flatten]] operation start_reduce(const void* sent, const data& result, reduce_op& op,
                                        int root, communicator& ranks) {
  if (const auto plain = reduce_plainly(ranks, sent, result, root == ranks.rank(), op))
    return {ranks.ranks.reduce(ranks.peer_at(root, MPI_ERR_ROOT), plain->in, plain->out,
                               plain->how.on_bytes())};
  return start_any_reduce(sent, result, op, root, ranks);
}

[[gnu::flatten]] operation start_allreduce(const void* sent, const data& result, reduce_op& op,
                                           communicator& ranks) {
  if (const auto plain = reduce_plainly(ranks, sent, result, true, op))
    return {ranks.ranks.allreduce(plain->in, plain->out, plain->how.on_bytes())};
  return start_any_allreduce(sent, result, op, ranks);
}

operation start_reduce_scatter_block(const void* sent, const data& result, reduce_op& op,
                                     communicator& ranks) {
  return scatter_reduction(
      sent, result.address, [&](int /*rank*/) { return result.count; }, find<datatype>(result.type),
      op, ranks);
}

operation start_reduce_scatter(const void* sent, void* received, integers lengths, datatype& type,
                               reduce_op& op, communicator& ranks) {
  return scatter_reduction(
      sent, received, [&](int rank) { return lengths[rank]; }, type, op, ranks);
}

operation start_scan(const void* sent, const data& result, reduce_op& op, communicator& ranks) {
  byte_operator how = operator_on(op, find<datatype>(result.type));
  return start_with(operand_of(sent, result), result.memory(),
                    [&](const auto& in, const auto& out) {
                      return ranks.intra().ranks.scan(in, out, std::move(how));
                    });
}

operation start_exscan(const void* sent, const data& result, reduce_op& op, communicator& ranks) {
  byte_operator how = operator_on(op, find<datatype>(result.type));
  return start_with(operand_of(sent, result), ranks.rank() != 0 ? result.memory() : layout{},
                    [&](const auto& in, const auto& out) {
                      return ranks.intra().ranks.exscan(in, out, std::move(how));
                    });
}

} // namespace troupe::mpi
