#include "actors/services/cluster/placement_actor.hpp"

#include <fmt/format.h>

#include "actors/services/cluster/interfaces.hpp"
#include "actors/services/remote/proxy.hpp"
#include "protocols/cluster/membership.hpp"

namespace troupe::actors {

using namespace std::chrono_literals;

caf::behavior placement_actor::make_behavior() {
  // A full queue has refused an `ok_atom`, so the releases are sent again.
  set_error_handler([this](caf::error& why) {
    if (code_of(why) != errc::limit_exceeded)
      return;
    for (auto& [role, host] : hosts_)
      host.repeat_release();
    schedule_advance(clock::now() + 100ms);
  });
  set_down_handler([this](const caf::down_msg& down) { clients_.remove(down.source); });
  return {
      [this](caf::connect_atom) { return clients_.add(current_sender()); },
      [this](caf::flush_atom verb) {
        return delegate(caf::actor_cast<caf::actor>(directory_->locator()), verb);
      },
      [this](caf::tick_atom, std::uint64_t number) { run_timer(number); },
      [this](const cluster_state&) { update(); },
      [this](caf::update_atom) { update(); },
      [this](caf::get_atom, std::uint64_t view, std::uint8_t kind, const std::string& name,
             const std::string& key, bool is_checked, const std::set<std::string>& interface) {
        question asked{
            view,
            {followed::type{kind}, name, key, is_checked ? std::optional{interface} : std::nullopt},
            make_response_promise()};
        if (!answer(asked))
          questions_.push_back(std::move(asked));
        schedule_advance(clock::now() + 100ms);
      },
      [this](caf::delete_atom, const caf::strong_actor_ptr& handle, const caf::error& reason) {
        auto* const ended = forwarder_of<instance>(handle);
        if (ended == nullptr || !hosts_.contains(ended->role()))
          return;
        hosts_.at(ended->role()).note_end(*ended, reason);
        // Many actors may end together, and each `advance` visits every waiting question.
        questions_.size() < 100 ? advance() : schedule_advance(clock::now() + 1ms);
      },
      [this](caf::ok_atom, const std::string& role, std::uint64_t view) {
        if (!hosts_.contains(role) || now_.summary.self != from_.membership->get().summary.self)
          update();
        const auto member = from_.calls->home_of(current_sender());
        if (member && hosts_.contains(role))
          hosts_.at(role).shards().note_released(*member, view);
        advance();
      },
      [this](caf::subscribe_atom, const std::string& topic, const caf::strong_actor_ptr& inlet) {
        subscribe(topic, inlet);
      },
      [this](caf::join_atom, const std::string& topic, const caf::strong_actor_ptr& inlet) {
        if (from_.calls->home_of(inlet))
          directory_->topics().add_member(topic, inlet);
        if (current_message_id().is_request())
          make_response_promise().deliver(true);
      },
      [this](caf::publish_atom) {
        if (const auto member = from_.calls->home_of(current_sender()))
          topics_.inform(*member, caf::actor_cast<caf::actor>(current_sender()));
        return true;
      },
  };
}

void placement_actor::on_exit() {
  for (auto& [role, host] : hosts_)
    host.kill_all();
  for (question& each : std::exchange(questions_, {}))
    each.answer.deliver(to_caf_error({errc::closed, "its member has closed its node"}));
  hosts_.clear();
  clients_.clear();
  end_flush();
  directory_.reset();
  cluster_actor::on_exit();
}

void placement_actor::update() {
  const peer before = std::exchange(now_, from_.membership->get()).summary.self;
  for (auto& [role, terms] : directory_->roles())
    if (hosts_
            .try_emplace(role,
                         std::make_shared<const instance_home>(instance_home{directory_, role}),
                         terms, caf::weak_actor_ptr{ctrl()})
            .second ||
        before != now_.summary.self)
      from_.membership->post([offered = role](clusters::membership& protocol, auto /*now*/) {
        protocol.offer(offered);
      });
  if (!hosts_.empty() && !owes_flush_)
    owes_flush_ = directory_->add_sender();
  const bool is_hosting = directory_->is_hosting();
  for (auto& [role, host] : hosts_)
    host.follow(now_, is_hosting);
  if (!is_hosting)
    clients_.send_away();
  if (!is_hosting && owes_flush_ && !std::exchange(is_flushing_, true))
    flush();
  topics_.follow(now_);
  forget_ended_placements();
  advance();
}

/// A member stays until the others have sent it their last messages.
void placement_actor::flush() {
  const auto left =
      std::make_shared<std::size_t>(now_.summary.is_serving ? now_.summary.members - 1 : 0);
  if (*left == 0)
    return end_flush();
  const auto count = [this, left](const auto& /*outcome*/) {
    if (--*left == 0)
      end_flush();
  };
  const on_failure failed = count;
  const on_found ask = [this, count, failed](const caf::actor& placement) {
    request(placement, caf::infinite, caf::flush_atom_v)
        .then([count](bool done) { count(done); }, failed);
  };
  for (const clusters::member_entry& each : now_.current->members)
    if (each.id != now_.summary.self)
      with_placement_of(each.id, ask, failed);
}

void placement_actor::end_flush() {
  if (std::exchange(owes_flush_, false))
    directory_->remove_sender();
}

void placement_actor::advance() {
  // The lease may have lapsed and come back so quickly that no `cluster_state` was sent.
  if (!now_.summary.is_serving && from_.membership->get().summary.is_serving)
    return update();
  auto next = now_.summary.is_serving ? clock::time_point::max() : clock::now() + 100ms;
  for (auto& [role, host] : hosts_) {
    next = std::min(next, host.advance());
    if (host.take_release())
      release(role, host);
  }
  std::erase_if(questions_, [this](question& each) { return answer(each); });
  schedule_advance(questions_.empty() ? next : std::min(next, clock::now() + 100ms));
}

void placement_actor::schedule_advance(clock::time_point when) {
  if (when >= advances_at_)
    return;
  after((advances_at_ = when) - clock::now(), [this, when] {
    if (advances_at_ == when)
      advances_at_ = clock::time_point::max();
    advance();
  });
}

/// If a link has ended, a new view follows, and with it another release.
void placement_actor::release(const std::string& role, role_host& host) {
  for (const peer each : host.shards().others())
    with_placement_of(
        each,
        [this, role, view = now_.summary.view](const caf::actor& placement) {
          send(placement, caf::ok_atom_v, role, view);
        },
        [this, role](const caf::error& why) {
          if (code_of(why) == errc::timed_out && hosts_.contains(role)) {
            hosts_.at(role).repeat_release();
            schedule_advance(clock::now());
          }
        });
}

/// Returns false if the question must wait.
bool placement_actor::answer(question& asked) {
  const followed& what = asked.what;
  auto give = [promise = asked.answer](const caf::strong_actor_ptr& found) mutable {
    promise.deliver(caf::actor_cast<caf::actor>(found), std::uint8_t{}, std::string{});
    return true;
  };
  const auto refuse = [&](const fault& why) {
    if (why.code == errc::no_quorum || why.code == errc::peer_lost)
      asked.answer.deliver(to_caf_error(why));
    else
      asked.answer.deliver(caf::actor{}, static_cast<std::uint8_t>(why.code), why.cause);
    return true;
  };
  if (!from_.membership->serves())
    return refuse(outside_majority(now_.summary.self));
  // A client keeps one connection, so it gets this member's own handle.
  if (asked.view == 0)
    return give(clients_.make_handle_for_client(directory_->follow(what)));
  if (asked.view > now_.summary.view || !now_.summary.is_serving)
    return false;
  if (what.kind == followed::type::topic) {
    topics_.when_informed([reply = give, outlet = directory_->topics().make_outlet(
                                             what.name)]() mutable { reply(outlet); });
    return true;
  }
  const auto host = hosts_.find(what.name);
  if (host == hosts_.end())
    return refuse({errc::peer_lost, "it is moving to another member"});
  if (const auto why = what.interface ? interface_mismatch(system(), *what.interface,
                                                           host->second.terms().interface)
                                      : std::nullopt)
    return refuse({errc::wrong_interface, *why});
  const auto found = host->second.find(what.key);
  if (const auto* const why = std::get_if<fault>(&found))
    return refuse(*why);
  const auto* const running = std::get_if<caf::strong_actor_ptr>(&found);
  return running != nullptr && give(*running);
}

void placement_actor::subscribe(const std::string& topic, const caf::strong_actor_ptr& inlet) {
  const membership_state::snapshot now = from_.membership->get();
  if (!now.summary.is_serving)
    return void(make_response_promise().deliver(to_caf_error(outside_majority(now.summary.self))));
  if (from_.calls->home_of(inlet) && !directory_->is_hosting())
    return void(
        make_response_promise().deliver(to_caf_error({errc::closed, "its member is leaving"})));
  if (from_.calls->home_of(inlet))
    directory_->topics().subscribe(topic, inlet, std::numeric_limits<std::size_t>::max());
  topics_.follow(now);
  topics_.announce(topic, [promise = make_response_promise()]() mutable { promise.deliver(true); });
}

} // namespace troupe::actors
