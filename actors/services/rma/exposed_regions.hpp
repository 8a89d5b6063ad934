#pragma once

#include <map>
#include <optional>

#include "actors/services/rma/source.hpp"
#include "protocols/rma/region_table.hpp"

namespace troupe::actors {

/// An RMA target's regions: opens them for origins, lends them to copies, and does the accesses
/// that come as messages. Owns the operation that exposes each region, until nobody can reach its
/// memory.
class exposed_regions {
public:
  exposed_regions(const service_context& transport, const rma_sources& sources) noexcept
      : transport_{transport}, sources_{sources} {}

  void expose(rma_operation& op);
  void withdraw(std::uint64_t secret);
  void withdraw_all();

  memory_lent lend(const loan_id& loan);
  void end_loan(const loan_id& loan);

  /// Pauses the origin's queue while its driver opens the region, which `finish_opening` follows.
  void open(rma_source& from, std::uint64_t secret);
  void finish_opening(const rma_source& from, const memory_opened& memory);

  /// For a long put, returns the memory into which the caller must receive the payload.
  std::optional<detail::placement> access(rma_source& from, const protocols::rma_header& what,
                                          std::span<const std::byte> held);

  /// Takes back the regions that the origin has given back, unless its queue still needs them.
  void take_back_unneeded(const rma_source& from);

  /// Asks for all that the link holds, and then tells its peer actor `flushed`.
  void leave(link_id link);

  // See `protocols::region_table`. `take_back_unneeded` must follow the first two.
  void give_back(link_id link, std::uint64_t secret) { table_.give_back(link, secret); }
  void lose(link_id link) { table_.lose(link); }
  void forget(link_id link) noexcept { table_.forget(link); }

private:
  void send_part(const rma_source& to, const protocols::rma_header& get,
                 detail::placement part) const;
  void refuse_get(const rma_source& to, const protocols::rma_header& get, errc why) const;
  void follow_table();

  const service_context& transport_;
  lane& home_ = transport_.known.home;
  const rma_sources& sources_;
  protocols::region_table table_;
  std::map<std::uint64_t, operation*> exposures_; ///< By secret.
};

} // namespace troupe::actors
