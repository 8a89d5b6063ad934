#include "tests/simulation/control/member_model.hpp"

#include "drivers/cluster/death_notice.hpp"
#include "drivers/join/service.hpp"
#include "tests/simulation/control/system_calls.hpp"

namespace troupe::simulation {
namespace {

drivers::keyring cluster_key() {
  return drivers::only_key({1});
}

drivers::contact contact_of(const process& own) {
  return {own.host() + 1, {endpoint_of({own.host(), member_port})}};
}

} // namespace

member_model::member_model(process& own, const protocols::settings& settings, bool founds,
                           member_observer& observer)
    : own_{own}, settings_{settings}, observer_{observer} {
  own_.start_thread([this, founds] { run(founds); });
}

void member_model::run(bool founds) {
  const drivers::contact listed = contact_of(own_);
  drivers::job_session pattern = std::move(drivers::make_job(1).front());
  pattern.keys = cluster_key();
  pattern.service = {pattern.pass.self(), listed};
  pattern.listeners.push_back(drivers::listen_at(listed.addresses.front()));
  loop_.emplace(settings_, pattern.keys, founds);
  try {
    live(pattern);
  } catch (const killed&) {
    serves_until_ = {};
  }
  node_.reset();
  loop_.reset();
}

/// As in the engine, the old node closes only after the new one has started on the same port.
void member_model::live(const drivers::job_session& pattern) {
  for (clusters::membership::memory remembered; !has_left_;) {
    std::exchange(node_, make_node(pattern)).reset();
    observer_.on_change(*this);
    remembered = loop_.value()
                     .run({node_->id(), contact_of(own_)}, remembered,
                          [this](clusters::membership& life) { return observe(life); })
                     .passed_on;
    has_left_ = is_closing_;
    if (!has_left_)
      observer_.on_rejoin(*this, remembered.knows_of_cluster);
  }
}

std::unique_ptr<node_model> member_model::make_node(const drivers::job_session& pattern) {
  drivers::membership_loop& loop = loop_.value();
  drivers::job_session place = drivers::renewed(pattern);
  place.adopt_member_calls = std::bind_front(&drivers::membership_loop::adopt, &loop);
  place.is_serving = [this] { return serves(); };
  return std::make_unique<node_model>(std::move(place), settings_, observer_, [&loop](peer other) {
    loop.post([other](clusters::membership& life, moment now) { life.note_unlinked(other, now); });
  });
}

moment member_model::observe(clusters::membership& life) {
  if (own_.is_killed())
    throw killed{};
  const moment now = own_.clock();
  is_draining_ ? life.drain() : life.offer(node_model::role());
  if (is_closing_)
    node_->close();
  const bool leaves = node_->is_closed() && !std::exchange(has_left_, true);
  if (leaves)
    life.leave(now);
  serves_until_ = life.serves_until();
  has_unlinked_ = !life.unlinked().empty();
  const clusters::view* const next = life.ended() ? nullptr : life.current();
  if (next == nullptr) {
    view_.reset();
  } else if (!view_ || view_->number != next->number) {
    view_ = *next;
    drivers::member_sockets& sockets = loop_.value().sockets();
    std::map<peer, drivers::ip_endpoint> reached_at;
    for (const clusters::member_entry& each : next->members)
      if (const auto where = sockets.reached_at(each.id))
        reached_at.emplace(each.id, *where);
    for (const auto& [gone, how] : next->removed)
      sockets.forget(gone);
    node_->install(*next, std::move(reached_at));
    observer_.on_change(*this);
  }
  observer_.on_step();
  if (leaves || (is_closing_ && !has_left_))
    return now + 1ms;
  return now < serves_until_ ? serves_until_ : moment::max();
}

void member_model::wake_loop() {
  if (loop_)
    loop_->post([](clusters::membership& /*life*/, moment /*now*/) {});
}

void member_model::terminate(duration pause) {
  own_.start_thread([this, pause] {
    is_draining_ = true;
    wake_loop();
    drivers::await_any({}, pause);
    is_closing_ = true;
    wake_loop();
  });
}

void member_model::give_death_notice(process& launcher) {
  launcher.start_thread([listed = contact_of(launcher)] {
    drivers::give_death_notice(listed.addresses.front(), listed, cluster_key());
  });
}

} // namespace troupe::simulation
