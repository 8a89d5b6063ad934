#pragma once

#include "drivers/cluster/membership_loop.hpp"
#include "tests/simulation/control/node_model.hpp"
#include "tests/simulation/control/process.hpp"

namespace troupe::simulation {

inline constexpr std::uint16_t member_port = 7000;

class member_model;

/// Hears what becomes of all members, and of their links.
class member_observer : public link_observer {
public:
  /// The member has a new identity or a new view.
  virtual void on_change(const member_model& member) = 0;

  /// Its identity has ended, and another follows.
  virtual void on_rejoin(const member_model& member, bool knows_of_cluster) = 0;
};

/// Stands for `cluster_member`: a process that runs the real membership loop, and has a new
/// `node_model` for each identity.
class member_model {
public:
  /// With `founds`, it is its own only seed.
  member_model(process& own, const protocols::settings& settings, bool founds,
               member_observer& observer);

  process& home() const noexcept { return own_; }

  /// Whether it has neither been killed nor left.
  bool is_running() const noexcept { return !own_.is_killed() && !own_.has_ended(); }

  // What it has last published.

  /// Null while it starts and ends.
  const node_model* node() const noexcept { return node_.get(); }
  const std::optional<clusters::view>& view() const noexcept { return view_; }
  bool serves() const noexcept { return is_running() && own_.clock() < serves_until_; }
  bool has_unlinked() const noexcept { return has_unlinked_; }

  /// Drains, and after `pause` closes its node and leaves, as on SIGTERM.
  void terminate(duration pause);

  /// Answers in place of the dead member of `launcher`'s host, as `troupe run` does.
  static void give_death_notice(process& launcher);

private:
  /// Ends the loop of a process that has been killed.
  struct killed {};

  void run(bool founds);
  void live(const drivers::job_session& pattern);
  std::unique_ptr<node_model> make_node(const drivers::job_session& pattern);
  moment observe(clusters::membership& life);
  void wake_loop();

  process& own_;
  const protocols::settings& settings_;
  member_observer& observer_;
  std::optional<drivers::membership_loop> loop_;
  std::unique_ptr<node_model> node_;
  std::optional<clusters::view> view_;
  moment serves_until_;
  bool has_unlinked_ = false;
  bool is_draining_ = false;
  bool is_closing_ = false;
  bool has_left_ = false;
};

} // namespace troupe::simulation
