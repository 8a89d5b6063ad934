#include "protocols/setting_types.hpp"
#include "protocols/strategy.hpp"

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
      {"delivery", "direct", choice(&settings::delivery, {"direct", "mailbox"}),
       "How engine actors get messages: by a call when idle, or always through the CAF mailbox."},
      {"drivers", "all", name_list(&settings::drivers),
       "The drivers, or single rails, that may reach other nodes. A node always reaches itself."},
      {"interface", "all", name_list(&settings::interface),
       "The network interfaces and RDMA devices that may be used."},
      {"profile", "auto", text(&settings::profile, "auto, none, or a file"),
       "The calibration profile. With auto, `troupe/profile.json` in `$XDG_CONFIG_HOME` or "
       "`~/.config`, if it is there."},
      {"listen", "auto", text(&settings::listen, "auto, or HOST:PORT"),
       "Makes the node a service at this address; port 0 takes a free one. With auto, a node that "
       "joins a cluster listens on the interface that leads there."},
      {"join", "auto", text(&settings::join, "auto, or HOST:PORT"),
       "A member of the cluster to join; or, with `job_size`, the address at which the processes "
       "of a job meet."},
      {"key_file", "auto", text(&settings::key_file, "auto, or a file"),
       "The secret of a cluster, or of a job that meets at an address. With auto, a cluster's is "
       "`troupe/service.key` beside the default profile."},
      {"job_size", "auto", number_or_auto(&settings::job_size, 1, max_job_size),
       "How many ranks meet at the address."},
      {"rank", "auto", number_or_auto(&settings::rank, 0, max_job_size - 1),
       "The rank to take at the address; under `troupe run`, that of its first process."},
      {"join_timeout", "1 min", duration(&settings::join_timeout, 1ms, 24h),
       "How long to wait for a cluster, or for all the ranks at the address."},
      {"connect_timeout", "20 s", duration(&settings::connect_timeout, 1ms, 24h),
       "How long a peer on another host, or a caller, may take to answer. A linked host that is "
       "silent for so long is lost."},
      {"strategy", "aggregate", choice(&settings::strategy, strategy_names()),
       "How waiting sends are ordered and packed."},
      {"eager_limit", "auto", size_or_auto(&settings::eager_limit, 64 * kib),
       "The longest message sent before a receive matches it. With auto, 16 to 64 KiB by the "
       "rail's latency. A driver's packets may lower it."},
      {"rdv_protocol", "auto_select",
       choice(&settings::rdv_protocol, {"auto_select", "read", "write", "writeimm", "stream"}),
       "How the payloads that this node sends move, on rails that can. The others stream them."},
      {"credit", "2 MiB", size(&settings::credit, 0, gib),
       "The unexpected bytes that one peer may store here. A message counts 128 more than it has."},
      {"actor_window", "4 MiB", size(&settings::actor_window, 128 * kib, 1024 * gib),
       "What this node may leave unread in one remote actor's mailbox. A message counts 256 bytes "
       "more than it has."},
      {"actor_queue", "256 MiB", size(&settings::actor_queue, 64 * kib, 1024 * gib),
       "The actor messages that may wait here for one peer, counted likewise, and a quarter of it "
       "for one actor. More are refused."},
      {"piece_size", "16 KiB", size(&settings::piece_size, 64, 64 * kib),
       "The step of a pipelined copy through shared memory."},
      {"shm_ring_size", "256 KiB", size(&settings::shm_ring_size, 128 * kib, 64 * mib),
       "The ring for each peer's small track, rounded up to a power of two. The large has four "
       "times it."},
      {"shm_single_copy", "on", flag(&settings::shm_single_copy),
       "Whether large messages are copied straight between processes, where the kernel allows."},
      {"shm_single_copy_from", "128 KiB", size(&settings::shm_single_copy_from, 0, 1024 * gib),
       "The shortest message that the kernel copies between processes."},
      {"shm_detour", "auto", flag_or_auto(&settings::shm_detour),
       "Whether large messages bypass the caches. With auto, they do while that is the quicker."},
      {"ofi_provider_name", "auto", text(&settings::ofi_provider_name, "auto, or a provider"),
       "The libfabric provider, such as `tcp`, `shm` or `verbs;ofi_rxm`."},
      {"ibv_gid_idx", "auto", number_or_auto(&settings::ibv_gid_idx, -1, 255),
       "The GID index of every verbs port. -1 is the same as auto."},
      {"ibv_td_strategy", "all_qp",
       choice(&settings::ibv_td_strategy, {"none", "all_qp", "per_qp"}),
       "Which queue pairs share a thread domain, on devices that have them."},
      {"ibv_odp_strategy", "auto",
       choice(&settings::ibv_odp_strategy, {"auto", "none", "explicit_odp"}),
       "On-demand paging of payloads, on devices that have it. With auto, of those that cannot be "
       "locked."},
      {"ibv_prefetch_strategy", "prefetch_write",
       choice(&settings::ibv_prefetch_strategy,
              {"none", "prefetch", "prefetch_write", "prefetch_no_fault"}),
       "The advice given for memory that is paged on demand."},
      {"use_reg_cache", "on", flag(&settings::use_reg_cache),
       "Whether registrations that lock memory are kept for reuse, where that is safe."},
      {"reg_cache_size", "1 GiB", size(&settings::reg_cache_size, 0, 1024 * gib),
       "The memory that each rail's kept registrations may cover."},
      {"spin_time", "2 ms", duration(&settings::spin_time, 0s, 1min),
       "How long a waiting thread with a core of its own polls in vain before it sleeps."},
      {"takeover_time", "4 ms", duration(&settings::takeover_time, 50us, 1s),
       "How long nobody may poll before the progress thread does."},
      {"close_timeout", "30 s", duration(&settings::close_timeout, 0s, 24h),
       "How long closing a node waits for unfinished sends, unless given a deadline."},
      {"drain_on_sigterm", "on", flag(&settings::drain_on_sigterm),
       "Whether SIGTERM makes a member of a cluster drain and exit, unless the program handles "
       "it."},
  };
  return table;
}

} // namespace troupe::protocols
