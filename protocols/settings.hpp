#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <troupe/options.hpp>

namespace troupe::protocols {

/// The most ranks in a job.
inline constexpr int max_job_size = 1 << 20;

/// Each level also prints what the levels before it do.
inline constexpr std::array<std::string_view, 4> log_levels{"error", "warning", "info", "debug"};

/// What can have a value of its own for a setting. A lane can for all but the node's, and passes
/// them on to what is made for it.
enum class resource : std::uint8_t {
  node,
  lane,
  pool,
  matcher,
  queue,
  synchronizer,
  handler,
  stream
};

/// The bits of `ofi_lock_mode`.
enum class lock_mode : std::uint8_t { send = 1, recv = 2, poll = 4, registration = 8 };

/// Includes both `first` and `last`.
struct port_range {
  std::uint16_t first = 0;
  std::uint16_t last = 0;
};

/// One node's settings. `setting_table` has their defaults and meanings.
struct settings {
  /// Starts with the defaults.
  settings();

  /// Sets `name` from text as people type it. `origin` is how the user spelt it, such as
  /// `TROUPE_CREDIT`. Throws `errc::invalid_setting`.
  void set(std::string_view name, std::string_view text, std::string_view origin);

  /// Applies the `TROUPE_<NAME>=value` entries of an environment, and returns a warning for each
  /// that names no setting.
  std::vector<std::string> read_environment(std::span<const std::string_view> entries);

  /// A copy for a resource of some `kind`, with the values `given`. Throws `errc::invalid_setting`.
  settings specialised(resource kind, const setting_values& given) const;

  /// Throws `errc::invalid_setting` if values contradict each other.
  void check() const;

  /// A job of one has peers only as a cluster's member or client, and those have other defaults.
  void fit_to_job(int size);

  bool has(lock_mode bit) const noexcept { return (ofi_lock_mode & static_cast<int>(bit)) != 0; }

  /// How the user has spelt the setting `name`, or could.
  std::string origin_of(std::string_view name) const;

  std::string delivery;
  std::string log_level;
  std::string trace;
  std::string profile;
  std::string listen;
  std::string join;
  std::string advertise;
  std::string key_file;
  std::string client_key_file;
  std::string partition;
  std::string strategy;
  std::string rdv_protocol;
  std::string ofi_provider_name;
  std::string ibv_td_strategy;
  std::string ibv_odp_strategy;
  std::string ibv_prefetch_strategy;
  std::string backend;
  std::string matching_engine_type;
  std::string cq_type;
  std::string collective_driver;
  std::vector<std::string> collective_algorithm;
  std::vector<std::string> drivers;
  std::vector<std::string> interface;
  std::chrono::nanoseconds join_timeout{};
  std::chrono::nanoseconds connect_timeout{};
  std::chrono::nanoseconds probe_timeout{};
  std::chrono::nanoseconds gpu_ipc_idle_time{};
  std::chrono::nanoseconds failure_timeout{};
  std::chrono::nanoseconds stall_timeout{};
  std::chrono::nanoseconds spin_time{};
  std::chrono::nanoseconds takeover_time{};
  std::chrono::nanoseconds close_timeout{};
  std::chrono::nanoseconds stream_record_age{};
  std::optional<std::uint64_t> eager_limit;
  std::uint64_t credit{};
  std::uint64_t actor_window{};
  std::uint64_t actor_queue{};
  std::uint64_t active_window{};
  std::uint64_t max_message_memory{};
  std::uint64_t relay_memory{};
  std::uint64_t copy_memory{};
  std::uint64_t stream_input_memory{};
  std::uint64_t piece_size{};
  std::uint64_t shm_ring_size{};
  std::uint64_t shm_single_copy_from{};
  std::uint64_t reg_cache_size{};
  std::uint64_t packet_size{};
  std::uint64_t packet_return_threshold{};
  std::uint64_t max_msg_size{};
  std::uint64_t max_inject_size{};
  double net_send_reserved_pct{};
  std::optional<port_range> ports;
  std::optional<int> job_size;
  std::optional<int> rank;
  std::optional<int> ibv_gid_idx;
  std::optional<int> ibv_pkey;
  int ibv_service_level{};
  int ibv_traffic_class{};
  std::optional<int> stream_output_buffers;
  int stream_input_buffers{};
  int max_handshakes{};
  int max_peers{};
  int npackets{};
  int imm_nbits_tag{};
  int imm_nbits_rcomp{};
  int net_max_sends{};
  std::optional<int> net_max_recvs;
  std::optional<int> net_max_cqes;
  int ofi_lock_mode{};
  int sync_threshold{};
  int cq_default_length{};
  bool trusted_network{};
  bool shm_single_copy{};
  std::optional<bool> shm_detour;
  std::optional<bool> report_on_sigusr1;
  bool use_reg_cache{};
  bool drain_on_sigterm{};
  bool alloc_default_device{};
  bool alloc_default_packet_pool{};
  bool alloc_default_matching_engine{};
  bool alloc_default_endpoint{};
  bool alloc_progress_endpoint{};
  bool ibv_force_gid_auto_select{};
  bool ibv_relaxed_ordering{};
  bool use_dmabuf{};
  std::optional<bool> gpu_aware;
  bool gpu_direct{};
  bool zero_copy_am{};
  bool collective_trace{};

  /// Where each value that is not a default came from, by name.
  std::map<std::string, std::string, std::less<>> origins;
  std::string home; ///< What a leading `~` stands for.
};

/// The one definition of a setting.
struct setting {
  /// How text becomes a field of `settings`, and back.
  struct type {
    std::string allowed;
    std::function<bool(settings&, std::string_view)> parse;
    std::function<std::string(const settings&)> show;
    bool keeps_case = false;
  };

  std::string_view name;
  std::string_view default_text;
  type values;
  std::string_view help;
  resource scope = resource::lane;
};

std::span<const setting> setting_table();

/// How many settings, at the start of the table, are those that most users need.
inline constexpr std::size_t common_settings = 12;

std::string_view name_of(resource kind) noexcept;

/// The tables of docs/settings.md.
std::string settings_in_markdown();

/// How the launcher tells a rank of its job. It is not a setting.
inline constexpr const char* job_variable = "TROUPE_JOB";

/// What the launcher sets for wrapper scripts. These are not settings either.
inline constexpr std::array rank_variables{"TROUPE_WORLD_RANK", "TROUPE_WORLD_SIZE",
                                           "TROUPE_LOCAL_RANK", "TROUPE_LOCAL_SIZE"};

} // namespace troupe::protocols
