// What libfabric's providers do differently, and do not say in their `fi_info`.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace troupe::drivers::ofi {

/// Without the layers above it: `verbs` of `verbs;ofi_rxm`.
constexpr std::string_view core_of(std::string_view provider) noexcept {
  return provider.substr(0, provider.find(';'));
}

/// The defaults are safe for a provider that is not listed.
struct provider_rules {
  std::string_view core;
  /// An arrival turns the descriptor of its queue readable. psm2 and psm3 have a descriptor too,
  /// but make progress only inside a read of the queue.
  bool signals = false;
  /// `fi_writemsg` carries completion data. cxi refuses that, and opx leaves it out.
  bool has_immediates = false;
  /// The NIC checks a key for each packet. Software does so only as a write begins.
  bool fences_by_key = false;
  bool uses_sockets = false;
  /// It is slow, reaches one host, only combines others, or claims any Ethernet card.
  bool needs_naming = false;
};

inline provider_rules rules_of(std::string_view provider) noexcept {
  static constexpr std::array<provider_rules, 12> known{{
      {.core = "cxi", .signals = true, .fences_by_key = true},
      {.core = "efa", .signals = true, .has_immediates = true},
      {.core = "verbs", .signals = true, .has_immediates = true, .fences_by_key = true},
      {.core = "net", .signals = true, .has_immediates = true, .uses_sockets = true},
      {.core = "tcp", .signals = true, .has_immediates = true, .uses_sockets = true},
      {.core = "psm3", .has_immediates = true, .needs_naming = true},
      {.core = "shm", .has_immediates = true, .needs_naming = true},
      {.core = "sockets", .signals = true, .has_immediates = true, .needs_naming = true},
      {.core = "lnx", .needs_naming = true},
      {.core = "psm", .needs_naming = true},
      {.core = "sm2", .needs_naming = true},
      {.core = "udp", .needs_naming = true},
  }};
  const auto* const found = std::ranges::find(known, core_of(provider), &provider_rules::core);
  provider_rules rules = found != known.end() ? *found : provider_rules{core_of(provider)};
  rules.needs_naming |= provider.ends_with("ofi_rxd") || provider.ends_with("ofi_mrail");
  return rules;
}

} // namespace troupe::drivers::ofi
