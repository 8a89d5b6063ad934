#pragma once

#include <fmt/format.h>

#include "tests/simulation/control/member_model.hpp"

namespace troupe::simulation {

/// Checks the guarantees of a simulated cluster as it runs, and keeps the first violation.
class judge final : public member_observer {
public:
  /// The first `seeds` hosts are the cluster's seeds. With `traces`, it prints what happens.
  judge(timeline& time, const protocols::settings& settings, std::size_t seeds, bool traces)
      : time_{time}, settings_{settings}, seeds_{seeds}, traces_{traces} {}

  /// `member` takes the place of the one before it on its host.
  void add(const member_model& member);

  /// While losses are forbidden, a link that ends or a member that rejoins is a violation.
  void forbid_losses(bool forbids) noexcept { forbids_losses_ = forbids; }

  /// Checks what has a time limit. It must be called every `period`.
  void review(duration period);

  /// Whether all running members serve in one view, have links to each other and no others, and
  /// run every shard that is watched.
  bool is_whole() const;

  /// For a cluster that has long been whole.
  void check_descriptors();

  void require(bool holds, const std::string& violation);
  const std::string& violation() const noexcept { return violation_; }

  void trace(const std::string& event) const;
  std::string describe() const;
  std::uint64_t rejoins() const noexcept { return rejoins_; }
  std::uint64_t links_made() const noexcept { return links_made_; }

private:
  /// One end of a link. Its times leave out those in which that end's process was frozen.
  struct link_record {
    bool is_up = false;
    duration setting_up{};
    std::optional<duration> since_other_end;
  };

  void on_link_begun(peer own, peer other) override;
  void on_link_up(peer own, peer other) override;
  void on_link_ended(peer own, peer other, const std::string& why) override;
  void on_step() override;
  void on_change(const member_model& member) override;
  void on_rejoin(const member_model& member, bool knows_of_cluster) override;

  std::vector<const member_model*> running() const;
  std::string name_of(peer id) const;
  void forget_cluster(std::size_t host);
  void check_views(const member_model& one, const member_model& other);
  void review_link(peer own, peer other, link_record& link, duration period);

  timeline& time_;
  const protocols::settings& settings_;
  std::size_t seeds_;
  bool traces_;
  std::map<std::size_t, const member_model*> members_; ///< By host.
  std::map<peer, const member_model*> holders_;        ///< Of every identity so far.
  std::map<std::pair<peer, peer>, link_record> links_;
  std::set<std::size_t> informed_seeds_; ///< Those that know of a cluster.
  bool may_found_anew_ = false;
  bool forbids_losses_ = false;
  std::uint64_t rejoins_ = 0;
  std::uint64_t links_made_ = 0;
  std::string violation_;
};

} // namespace troupe::simulation
