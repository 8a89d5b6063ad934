#pragma once

#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include <absl/functional/function_ref.h>

#include "protocols/rma/header.hpp"

namespace troupe::protocols {

/// The regions that a lane exposes, and who holds each. A region is free only once its owner has
/// released it, every origin has given it back or is lost, and every copy has returned it.
class region_table {
public:
  struct action {
    enum class kind : std::uint8_t {
      revoke,     ///< Ask the origin on `link` to give the region back.
      close_key,  ///< Have the driver of `link` invalidate `key`.
      free,       ///< Nobody can reach the region's memory any more.
      link_clear, ///< The link that is being left holds no region.
    };

    kind what;
    link_id link = {};
    std::uint64_t secret = 0;
    remote_key key = {};
  };

  struct region {
    std::uint64_t bytes;
    std::uint64_t terms;
    bool is_released = false;
    std::size_t loans = 0; ///< To copies.
    std::map<link_id, std::optional<remote_key>> holders = {};
  };

  void expose(std::uint64_t secret, std::uint64_t bytes, std::uint64_t terms);
  const region* find(std::uint64_t secret) const noexcept;

  /// Makes `link` a holder, with the key that its driver has made. Returns false if it refuses.
  bool open(link_id link, std::uint64_t secret, const std::optional<remote_key>& key);

  /// Whether `link` holds the region of an access of `bytes`, and that allows it.
  bool allows(link_id link, const rma_header& access, std::uint64_t bytes) const noexcept;

  /// The origin has finished with the region, though earlier accesses of its may still wait here.
  void give_back(link_id link, std::uint64_t secret);

  /// Ends the holds that have been given back, unless an access still `needs` them.
  void take_back(link_id link, absl::FunctionRef<bool(std::uint64_t secret)> needs);

  /// Lends a region to a copy. Returns null if there is none to lend.
  const region* lend(std::uint64_t secret) noexcept;
  void end_loan(std::uint64_t secret);

  void release(std::uint64_t secret);
  void release_all();

  /// This node is ending the link, so it wants all back and opens no more.
  void leave(link_id link);

  /// The link has ended, which gives back all that it holds.
  void lose(link_id link);
  void forget(link_id link) noexcept { origins_.erase(link); }

  std::vector<action> take_actions() noexcept { return std::exchange(actions_, {}); }

private:
  struct origin {
    std::set<std::uint64_t> held = {};
    std::set<std::uint64_t> returned = {}; ///< Of those, what it has finished with.
    bool is_leaving = false;
    bool is_lost = false;
  };

  void free_if_unheld(std::uint64_t secret);

  std::map<std::uint64_t, region> regions_; ///< By secret.
  std::map<link_id, origin> origins_;
  std::vector<action> actions_;
};

} // namespace troupe::protocols
