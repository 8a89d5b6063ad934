#include "protocols/copies/channels.hpp"

#include <algorithm>

namespace troupe::copies {
namespace {

using namespace std::chrono_literals;
using enum memory_kind;

constexpr std::uint64_t gigabytes = 1'000'000'000;

std::vector<memory_id> memories_of(peer node, memory_kind kind, int count) {
  std::vector<memory_id> all;
  all.reserve(max_memory_index);
  for (int index = 0; index < std::min(count, max_memory_index); ++index)
    all.push_back({node, kind, static_cast<std::uint8_t>(index)});
  return all;
}

/// Every memory that a processor of `node` could reach.
std::vector<selector> host_side(peer node) {
  std::vector<memory_id> all = memories_of(node, host, max_memory_index);
  for (const memory_kind kind : {shared, registered, pinned})
    all.push_back({node, kind});
  return selector::among(all);
}

/// A processor pays for each run, whatever the dimensions around it.
channel memcpy_channel(const equipment& node) {
  channel made{channel_kind::memcpy, node.node};
  const auto add = [&](const std::vector<selector>& ends, std::uint64_t bandwidth) {
    made.add(ends, ends, transfer_kind::copy)
        .bandwidth(bandwidth)
        .latency(300ns)
        .per_fragment(2ns)
        .allow_serialization();
  };
  for (const memory_id& each :
       memories_of(node.node, host, node.numa_nodes > 1 ? node.numa_nodes : 0))
    add({selector::specific(each)}, node.memcpy_bandwidth);
  add(host_side(node.node),
      node.numa_nodes > 1 ? node.memcpy_bandwidth * 2 / 3 + 1 : node.memcpy_bandwidth);
  return made;
}

/// A kernel takes three dimensions. Across the bus, only long runs are quick.
channel gpu_channel(const equipment& node) {
  channel made{channel_kind::gpu, node.node};
  const auto add = [&](const selector& from, const selector& to, transfer_kind transfer,
                       std::uint64_t bandwidth) {
    return made.add({from}, {to}, transfer)
        .bandwidth(bandwidth * gigabytes)
        .latency(5us)
        .per_fragment(3us);
  };
  const selector any = selector::local(gpu);
  for (const memory_id& each : memories_of(node.node, gpu, node.gpus))
    add(selector::specific(each), selector::specific(each), transfer_kind::copy, 500)
        .max_dimensions(3, 3)
        .allow_reductions();
  add(selector::specific({}), any, transfer_kind::fill, 500).max_dimensions(3, 3);
  add(selector::local(pinned), any, transfer_kind::upload, 20)
      .max_dimensions(1, 3)
      .allow_reductions();
  add(any, selector::local(pinned), transfer_kind::download, 20).max_dimensions(3, 1);
  add(any, any, transfer_kind::peer_copy, 50);
  return made;
}

channel file_channel(peer node) {
  channel made{channel_kind::file, node};
  const std::vector files{selector::local(memory_kind::file)};
  const auto figures = [](path_family added) {
    added.bandwidth(2 * gigabytes).latency(30us).per_fragment(1us);
  };
  figures(made.add(files, host_side(node), transfer_kind::read));
  figures(made.add(host_side(node), files, transfer_kind::write));
  return made;
}

} // namespace

advert advert_of(const equipment& node) {
  advert made{memories_of(node.node, host, node.numa_nodes), {memcpy_channel(node)}};
  for (const auto& [kind, count] : {std::pair{shared, node.shares ? 1 : 0},
                                    {registered, node.registers ? 1 : 0},
                                    {pinned, std::min(node.gpus, 1)},
                                    {gpu, node.gpus}})
    std::ranges::copy(memories_of(node.node, kind, count), std::back_inserter(made.buffers));
  const std::vector<selector> near = host_side(node.node);
  made.channels.emplace_back(channel{channel_kind::fill, node.node})
      .add({selector::specific({})}, near, transfer_kind::fill)
      .bandwidth(2 * node.memcpy_bandwidth)
      .latency(300ns)
      .per_fragment(2ns);
  made.channels.emplace_back(channel{channel_kind::reduce, node.node})
      .add(near, near, transfer_kind::reduce)
      .bandwidth(node.memcpy_bandwidth / 2 + 1)
      .latency(300ns)
      .per_fragment(4ns)
      .allow_reductions();
  made.channels.push_back(file_channel(node.node));
  if (node.gpus != 0)
    made.channels.push_back(gpu_channel(node));
  return made;
}

advert advert_of(const equipment& near, const link_figures& link, peer far, const advert& theirs) {
  channel out{link.one_host ? channel_kind::shm : channel_kind::network, near.node};
  // Each run is a message. A long one takes three packets, and its memory may need registering.
  const auto add = [&](const std::vector<selector>& from, const std::vector<selector>& to,
                       transfer_kind transfer) {
    return out.add(from, to, transfer)
        .bandwidth(link.bandwidth)
        .latency(3 * link.latency)
        .per_fragment(150ns + link.latency / 10);
  };
  std::vector<selector> senders = host_side(near.node);
  std::vector<selector> receivers = host_side(far);
  if (link.from_gpu)
    senders.push_back(selector::local(gpu));
  if (link.to_gpu)
    receivers.push_back(selector::global(gpu));
  if (near.registers && !link.one_host)
    add({{selector::type::local_rdma}}, {{selector::type::remote_rdma}}, transfer_kind::rdma)
        .per_fragment(150ns);
  // The receiver maps shared memory, and so needs no system call.
  if (near.shares && link.one_host)
    add({selector::local(shared)}, receivers, transfer_kind::send).per_fragment(150ns);
  add(senders, receivers, transfer_kind::send);

  advert made{{}, {std::move(out)}};
  if (link.one_host && near.gpus != 0) {
    std::vector<memory_id> devices;
    std::ranges::copy_if(theirs.buffers, std::back_inserter(devices),
                         [](const memory_id& each) { return each.kind == gpu; });
    // The receiver opens the whole source, so that cannot be a buffer.
    made.channels.emplace_back(channel{channel_kind::gpu, far})
        .add(selector::among(memories_of(near.node, gpu, near.gpus), false),
             selector::among(devices), transfer_kind::ipc)
        .bandwidth(200 * gigabytes)
        .latency(200us)
        .per_fragment(3us)
        .max_dimensions(3, 3)
        .allow_reductions();
  }
  return made;
}

} // namespace troupe::copies
