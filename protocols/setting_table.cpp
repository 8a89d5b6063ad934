#include "protocols/partitions.hpp"
#include "protocols/setting_types.hpp"
#include "protocols/strategy.hpp"
#include "protocols/wire.hpp"

namespace troupe::protocols {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kib = 1 << 10;
constexpr std::uint64_t mib = 1 << 20;
constexpr std::uint64_t gib = 1 << 30;

} // namespace

std::span<const setting> setting_table() {
  using namespace setting_types;
  static const std::vector<setting> table{
      // The `common_settings`.
      {"drivers", "all", name_list(&settings::drivers, "all"),
       "The drivers that may reach other nodes, of `shm`, `tcp`, `verbs` and `ofi`; or single "
       "rails, such as `tcp:eth0`."},
      {"interface", "all", name_list(&settings::interface, "all"),
       "The network interfaces and RDMA devices that may be used, such as `eth0,mlx5_0`."},
      {"port_range", "any", ports(&settings::ports),
       "The ports of which a node takes one, unless `listen` names it. Each rank of a job that "
       "spans hosts needs one.",
       resource::node},
      {"advertise", "auto", text(&settings::advertise, "auto, HOST, or HOST:PORT"),
       "An address at which others reach this node besides its own, as through NAT or a port "
       "forward. Without a port, it has the one on which the node listens.",
       resource::node},
      {"listen", "auto", text(&settings::listen, "auto, or HOST:PORT"),
       "Makes the node a service at this address; port 0 takes a free one. With auto, a node that "
       "joins a cluster listens on the interface that leads there.",
       resource::node},
      {"join", "auto", text(&settings::join, "auto, or HOST:PORT,..."),
       "The seeds of the cluster to join; or, with `job_size`, the address at which the processes "
       "of a job meet.",
       resource::node},
      {"key_file", "auto", text(&settings::key_file, "auto, or a file"),
       "The secret of a cluster, or of a job that meets at an address. With auto, a cluster's is "
       "`troupe/service.key` beside the default profile.",
       resource::node},
      {"trusted_network", "off", flag(&settings::trusted_network),
       "Whether messages may cross the network in the clear, to peers that say so too. A cluster "
       "uses RDMA only then.",
       resource::node},
      {"failure_timeout", "20 s", duration(&settings::failure_timeout, 20ms, 24h),
       "How long a peer may be frozen or cut off before it is lost. For a member or a client of a "
       "cluster, the default is 5 s.",
       resource::node},
      {"stall_timeout", "0", duration(&settings::stall_timeout, 0s, 24h),
       "A node prints what it waits for once nothing has finished for so long. Set it to `30s` to "
       "find a hang. With 0, it never does."},
      {"log_level", "warning", choice(&settings::log_level, {log_levels.begin(), log_levels.end()}),
       "What is printed to standard error. With info, also each link's start and end; with debug, "
       "the drivers that it has passed over."},
      {"eager_limit", "auto", size_or_auto(&settings::eager_limit, 64 * kib),
       "The longest message sent before a receive matches it. With auto, 16 to 64 KiB by the "
       "rail's latency. A driver's packets may lower it."},

      {"delivery", "direct", choice(&settings::delivery, {"direct", "mailbox"}),
       "How engine actors get messages: by a call when idle, or always through the CAF mailbox."},
      {"trace", "off", file_or_off(&settings::trace),
       "Where to write a timeline of the actors' messages, for Perfetto. Ranks share the file."},
      {"backend", "auto", choice(&settings::backend, {"auto", "tcp", "ibv", "ofi", "none"}),
       "Narrows the network drivers to tcp, to verbs, to libfabric, or to none. It is an error if "
       "that one is absent."},
      {"profile", "auto", text(&settings::profile, "auto, none, or a file"),
       "The calibration profile. With auto, `troupe/profile.json` in `$XDG_CONFIG_HOME` or "
       "`~/.config`, if it is there."},
      {"client_key_file", "off", file_or_off(&settings::client_key_file),
       "A service's second secret. Its holders may look up and message actors, but not join, spawn "
       "or reach memory.",
       resource::node},
      {"job_size", "auto", number_or_auto(&settings::job_size, 1, max_job_size),
       "How many ranks meet at the address.", resource::node},
      {"rank", "auto", number_or_auto(&settings::rank, 0, max_job_size - 1),
       "The rank to take at the address; under `troupe run`, that of its first process.",
       resource::node},
      {"partition", "auto",
       text(&settings::partition, "auto, or a name of up to 63 bytes", max_partition_name),
       "The name of this program's partition. With auto, that of its file.", resource::node},
      {"join_timeout", "1 min", duration(&settings::join_timeout, 1ms, 24h),
       "How long to wait for a cluster, or for all the ranks at the address.", resource::node},
      {"connect_timeout", "20 s", duration(&settings::connect_timeout, 1ms, 24h),
       "How long a peer on another host, or a caller, may take to answer."},
      {"probe_timeout", "5 s", duration(&settings::probe_timeout, 1ms, 24h),
       "How long a NIC may take to carry its first packet to a peer, before the link takes another "
       "rail."},
      {"report_on_sigusr1", "auto", flag_or_auto(&settings::report_on_sigusr1),
       "Whether SIGUSR1 makes the node print what it waits for, unless the program handles it. "
       "With auto, under `troupe run`.",
       resource::node},
      {"max_handshakes", "4096", number(&settings::max_handshakes, 1, 1 << 20),
       "The callers that have yet to prove that they hold the key. Beyond that, the oldest is "
       "refused.",
       resource::node},
      {"max_peers", "16384", number(&settings::max_peers, 1, 1 << 24),
       "The clients and fellow members that a service takes calls from.", resource::node},
      {"max_message_memory", "4 GiB", size(&settings::max_message_memory, mib, 4 * gib),
       "The longest active message, part of an actor's message, or relayed multicast that this "
       "node takes into memory of its own."},
      {"strategy", "aggregate", choice(&settings::strategy, strategy_names()),
       "How waiting sends are ordered and packed."},
      {"rdv_protocol", "auto_select",
       choice(&settings::rdv_protocol, {"auto_select", "read", "write", "writeimm", "stream"}),
       "How the payloads that this node sends move, on rails that can. The others stream them."},
      {"credit", "2 MiB", size(&settings::credit, 0, gib),
       "The unexpected bytes that one peer may store here. A message counts 128 more than it has. "
       "Its active messages may take as much again, and at least 260 KiB."},
      {"actor_window", "4 MiB", size(&settings::actor_window, 128 * kib, 1024 * gib),
       "What this node may leave unread in one remote actor's mailbox. A message counts 256 bytes "
       "more than it has.",
       resource::node},
      {"actor_queue", "256 MiB", size(&settings::actor_queue, 64 * kib, 1024 * gib),
       "The actor messages that may wait here for one peer, counted as for `actor_window`. One "
       "actor gets a quarter of it. More are refused.",
       resource::node},
      {"active_window", "16 MiB", size(&settings::active_window, 64 * kib, 1024 * gib),
       "The active messages that may lie unread in one queue, synchronizer or actor's mailbox, "
       "counted as for `actor_window`. Beyond it their senders are held back.",
       resource::node},
      {"collective_driver", "auto",
       text(&settings::collective_driver, "auto, none, a name, or a library"),
       "The collective driver that each group starts with. With auto, shm if the lane may use "
       "shared memory."},
      {"collective_algorithm", "auto", name_list(&settings::collective_algorithm, "auto"),
       "Forces algorithms where they fit: `ring` for all collectives, or `broadcast:chain` for "
       "one."},
      {"collective_trace", "off", flag(&settings::collective_trace),
       "Whether a group's rank 0 prints how each different collective has run."},
      {"relay_memory", "256 MiB", size(&settings::relay_memory, 0, 1024 * gib),
       "What multicasts may hold here before a receive matches them. One is always relayed."},
      {"copy_memory", "64 MiB", size(&settings::copy_memory, 0, 1024 * gib),
       "The buffers of planned copies: half for those that leave, and half for the others. One of "
       "each always runs."},
      {"piece_size", "16 KiB", size(&settings::piece_size, 64, 64 * kib),
       "The step of a pipelined copy through shared memory."},
      {"shm_ring_size", "256 KiB", size(&settings::shm_ring_size, 128 * kib, 64 * mib),
       "The size to which a busy peer's ring grows, rounded up to a power of two. A lane's pool of "
       "long packets has four times it."},
      {"shm_single_copy", "on", flag(&settings::shm_single_copy),
       "Whether large messages are copied straight between processes, where the kernel allows."},
      {"shm_single_copy_from", "1 MiB", size(&settings::shm_single_copy_from, 0, 1024 * gib),
       "The shortest message that the kernel copies between processes."},
      {"shm_detour", "auto", flag_or_auto(&settings::shm_detour),
       "Whether large messages bypass the caches. With auto, they do while that is the quicker, "
       "unless ranks share processors."},
      {"ofi_provider_name", "auto", text(&settings::ofi_provider_name, "auto, or a provider"),
       "The libfabric provider, such as `tcp`, `shm` or `verbs;ofi_rxm`."},
      {"ibv_gid_idx", "auto", number_or_auto(&settings::ibv_gid_idx, -1, 255),
       "The GID index of every verbs port. -1 is the same as auto."},
      {"ibv_pkey", "auto", hexadecimal_or_auto(&settings::ibv_pkey, 1, 0xffff),
       "The InfiniBand partition. With auto, the first of which the port is a full member."},
      {"ibv_service_level", "0", number(&settings::ibv_service_level, 0, 15),
       "The service level of verbs' packets."},
      {"ibv_traffic_class", "0", number(&settings::ibv_traffic_class, 0, 255),
       "The traffic class of verbs' packets that carry a GID. On RoCE v2 it is four times the "
       "DSCP, plus the ECN bits."},
      {"ibv_relaxed_ordering", "on", flag(&settings::ibv_relaxed_ordering),
       "Whether a NIC may reorder a message's bytes on the PCI bus. It never does so in a region "
       "that peers write."},
      {"ibv_td_strategy", "all_qp",
       choice(&settings::ibv_td_strategy, {"none", "all_qp", "per_qp"}),
       "Which queue pairs share a thread domain, on devices that have them."},
      {"ibv_odp_strategy", "auto",
       choice(&settings::ibv_odp_strategy, {"auto", "none", "explicit_odp", "implicit_odp"}),
       "On-demand paging of payloads, on devices that have it. With auto, of those that cannot be "
       "locked. With implicit_odp, one key covers the whole process."},
      {"ibv_prefetch_strategy", "prefetch_write",
       choice(&settings::ibv_prefetch_strategy,
              {"none", "prefetch", "prefetch_write", "prefetch_no_fault"}),
       "The advice given for memory that is paged on demand."},
      {"use_reg_cache", "on", flag(&settings::use_reg_cache),
       "Whether registrations that lock memory are kept for reuse, where that is safe."},
      {"reg_cache_size", "1 GiB", size(&settings::reg_cache_size, 0, 1024 * gib),
       "The memory that each rail's kept registrations may cover."},
      {"gpu_direct", "off", flag(&settings::gpu_direct),
       "Whether long messages and copies go straight between a GPU and a NIC: by dma-buf or peer "
       "memory in verbs, and by FI_HMEM in a provider that has it."},
      {"gpu_aware", "auto", flag_or_auto(&settings::gpu_aware),
       "Whether MPI takes device pointers, and long collectives run on the device. With auto, if "
       "the host has a GPU, and the program is Python or Julia, or has CUDA or HIP linked in.",
       resource::node},
      {"gpu_ipc_idle_time", "1 s", duration(&settings::gpu_ipc_idle_time, 0s, 24h),
       "How long another process's device memory stays mapped after its last use. Memory that its "
       "owner has freed goes back to the GPU only then."},
      {"use_dmabuf", "on", flag(&settings::use_dmabuf),
       "Whether verbs registers device memory by its dma-buf, before it tries peer memory."},
      {"ibv_force_gid_auto_select", "off", flag(&settings::ibv_force_gid_auto_select),
       "Whether packets carry a GID on InfiniBand too, as they must between subnets."},
      {"max_msg_size", "2 GiB", size(&settings::max_msg_size, 4 * kib, 1024 * gib),
       "The longest operation given to a NIC, within its own limit. Longer copies take several."},
      {"max_inject_size", "220 B", size(&settings::max_inject_size, 0, 64 * kib),
       "The longest packet or put that a NIC sends inline, and the longest tried post that waits "
       "as a copy without a packet of the pool."},
      {"net_max_sends", "128", number(&settings::net_max_sends, 1, 1 << 20),
       "The depth of each peer's queue of sends: in a NIC, and for tried posts."},
      {"net_send_reserved_pct", "0.25", fraction(&settings::net_send_reserved_pct),
       "The share of that depth that tried posts may not take."},
      {"net_max_recvs", "auto", number_or_auto(&settings::net_max_recvs, 1, 1 << 16),
       "The receives kept posted to a NIC. With auto, from 64 to 1,024 by the number of peers "
       "where memory is locked, and otherwise 8."},
      {"net_max_cqes", "auto", number_or_auto(&settings::net_max_cqes, 16, 1 << 24),
       "The depth of a NIC's completion queue, of which receives may take a quarter. With auto, "
       "8192 for verbs, and what a provider's queues hold."},
      {"ofi_lock_mode", "7", number(&settings::ofi_lock_mode, 0, 15),
       "Which calls give up on a lane that another thread runs, on every driver. It is the sum of: "
       "1 for tried sends and accesses, 2 for tried receives, 4 for `progress`. With 8, a node's "
       "lanes register memory one at a time."},
      {"alloc_default_device", "on", flag(&settings::alloc_default_device),
       "Whether the main lane has drivers that reach other nodes.", resource::node},
      {"alloc_default_endpoint", "off", flag(&settings::alloc_default_endpoint),
       "Whether each NIC's endpoint opens with its lane, and not for the first peer."},
      {"alloc_progress_endpoint", "off", flag(&settings::alloc_progress_endpoint),
       "Whether verbs gives each peer a second queue pair, for reads and writes. Both ends must "
       "want it."},
      {"alloc_default_packet_pool", "on", flag(&settings::alloc_default_packet_pool),
       "Whether a lane that is given no pool makes one."},
      {"alloc_default_matching_engine", "on", flag(&settings::alloc_default_matching_engine),
       "Whether a group that has been given no matcher can receive. Collectives always can."},
      {"packet_size", "65 KiB", size(&settings::packet_size, min_packet_bytes, max_packet_bytes),
       "The length of a pool's packets, and the longest that a lane sends, header included. A link "
       "takes the less of its two ends.",
       resource::pool},
      {"npackets", "4096", number(&settings::npackets, 1, 1 << 24),
       "The packets of a pool. They take memory only once used.", resource::pool},
      {"packet_return_threshold", "4 KiB", size(&settings::packet_return_threshold, 0, gib),
       "A packet that holds more returns to the thread that took it, and any other stays with the "
       "one that frees it.",
       resource::pool},
      {"imm_nbits_tag", "16", number(&settings::imm_nbits_tag, 0, 31),
       "The bits for the tag in an active message's header of 8 bytes. A wider tag takes one of "
       "24. A link takes the less of its two ends."},
      {"imm_nbits_rcomp", "15", number(&settings::imm_nbits_rcomp, 0, 31),
       "The bits for the handler's number in that header. With the tag's, they are at most 31."},
      {"matching_engine_type", "map", choice(&settings::matching_engine_type, {"map", "queue"}),
       "Whether matching hashes, or searches in order of age.", resource::matcher},
      {"zero_copy_am", "off", flag(&settings::zero_copy_am),
       "Whether a short active message that outlives its poll is lent in a packet of the pool, "
       "and not in memory from the heap.",
       resource::handler},
      {"sync_threshold", "1", number(&settings::sync_threshold, 1, 1 << 30),
       "The events that a synchronizer yields at a time.", resource::synchronizer},
      {"cq_type", "lcrq", choice(&settings::cq_type, {"array_atomic", "lcrq"}),
       "The kind of a completion queue: array_atomic is bounded, and lcrq is not.",
       resource::queue},
      {"cq_default_length", "65536", number(&settings::cq_default_length, 1, 1 << 30),
       "The events that a bounded queue holds.", resource::queue},
      {"stream_input_buffers", "3", number(&settings::stream_input_buffers, 1, 4096),
       "The blocks that a reader holds for each of its writers.", resource::stream},
      {"stream_output_buffers", "auto",
       number_or_auto(&settings::stream_output_buffers, 1, 1 << 20),
       "The blocks that a writer holds for all its readers. With auto, 3, and under by_key or "
       "least_loaded one more for each reader.",
       resource::stream},
      {"stream_input_memory", "256 MiB", size(&settings::stream_input_memory, 1, 1024 * gib),
       "The most that all input buffers of an open stream take.", resource::stream},
      {"stream_record_age", "100 ms", duration(&settings::stream_record_age, 1ms, 24h),
       "How long a record waits in a part-filled block.", resource::stream},
      {"spin_time", "2 ms", duration(&settings::spin_time, 0s, 1min),
       "How long a waiting thread with a core of its own polls in vain before it sleeps."},
      {"takeover_time", "4 ms", duration(&settings::takeover_time, 50us, 1s),
       "How long nobody may poll before the progress thread does, unless a peer wakes it."},
      {"close_timeout", "30 s", duration(&settings::close_timeout, 0s, 24h),
       "How long closing a node waits for unfinished sends, unless given a deadline.",
       resource::node},
      {"drain_on_sigterm", "on", flag(&settings::drain_on_sigterm),
       "Whether SIGTERM makes a member of a cluster drain and exit, unless the program handles "
       "it.",
       resource::node},
  };
  return table;
}

} // namespace troupe::protocols
