#pragma once

#include <string>

#include "tests/support/launch.hpp"

#define NEEDS_CLUSTER()                                                                            \
  SKIP_UNLESS(shell(on_cluster(1, 1, "true")).status == 0,                                         \
              "this host allows no network namespaces with veth")

#define NEEDS_NFTABLES()                                                                           \
  SKIP_UNLESS(shell(on_cluster(1, 1, "on 1 nft add table inet chaos")).status == 0,                \
              "this host has no nftables in namespaces")

namespace troupe::test {

/// The command that runs `script` under tests/cluster.
///
/// Ranks in the scenario `gated_exchange /run/gate` wait before each of two exchanges. In the
/// script, `hold RANKS` returns once they all do, and `release` lets them go.
/// `firewall HOST PORTS` lets in only what comes to those ports, and the answers to what goes out.
inline std::string on_cluster(int hosts, int rails, const std::string& script) {
  return fmt::format(R"sh('{}/tests/cluster' {} {} "$(cat << 'END'
mkfifo /run/gate{{0..5}}-{{0,1}}
round=0
hold() {{ gates=(); for ((r = 0; r < $1; ++r)); do exec {{g}}> /run/gate$r-$round; gates+=($g); done; }}
release() {{ for g in "${{gates[@]}}"; do exec {{g}}>&-; done; ((++round)); }}
firewall() {{ on $1 nft "add table inet wall
  add chain inet wall in {{ type filter hook input priority 0; policy drop; }}
  add rule inet wall in ct state established accept; add rule inet wall in iif lo accept
  add rule inet wall in meta l4proto ipv6-icmp accept; add rule inet wall in tcp dport $2 accept"; }}
{}
END
)")sh",
                     SOURCE_FOLDER, hosts, rails, script);
}

} // namespace troupe::test
