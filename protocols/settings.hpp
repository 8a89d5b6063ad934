#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::protocols {

/// The most ranks in a job.
inline constexpr int max_job_size = 1 << 20;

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

  /// How the user has spelt the setting `name`, or could.
  std::string origin_of(std::string_view name) const;

  std::string delivery;
  std::vector<std::string> drivers;
  std::vector<std::string> interface;
  std::string profile;
  std::string listen;
  std::string join;
  std::string key_file;
  std::optional<int> job_size;
  std::optional<int> rank;
  std::chrono::nanoseconds join_timeout{};
  std::chrono::nanoseconds connect_timeout{};
  std::string strategy;
  std::optional<std::uint64_t> eager_limit;
  std::string rdv_protocol;
  std::uint64_t credit{};
  std::uint64_t actor_window{};
  std::uint64_t actor_queue{};
  std::uint64_t piece_size{};
  std::uint64_t shm_ring_size{};
  bool shm_single_copy{};
  std::uint64_t shm_single_copy_from{};
  std::optional<bool> shm_detour;
  std::string ofi_provider_name;
  std::optional<int> ibv_gid_idx;
  std::string ibv_td_strategy;
  std::string ibv_odp_strategy;
  std::string ibv_prefetch_strategy;
  bool use_reg_cache{};
  std::uint64_t reg_cache_size{};
  std::chrono::nanoseconds spin_time{};
  std::chrono::nanoseconds takeover_time{};
  std::chrono::nanoseconds close_timeout{};
  bool drain_on_sigterm{};

  /// Where each value that is not a default came from, by name.
  std::map<std::string, std::string, std::less<>> origins;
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
};

std::span<const setting> setting_table();

/// How the launcher tells a rank of its job. It is not a setting.
inline constexpr const char* job_variable = "TROUPE_JOB";

} // namespace troupe::protocols
