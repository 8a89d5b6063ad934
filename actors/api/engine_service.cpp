// An engine's part in a cluster: joining it, visiting one, and draining.

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include <fmt/format.h>

#include "actors/api/calls.hpp"
#include "actors/api/engine.hpp"
#include "actors/services/cluster/name_service.hpp"
#include "drivers/join/gather.hpp"
#include "drivers/join/key_file.hpp"
#include "drivers/join/service.hpp"
#include "drivers/limits.hpp"
#include "drivers/service_thread.hpp"

namespace troupe::detail {

using actors::call;

void engine::join_cluster(const drivers::member_record& own) {
  try {
    actors::run_call(*this,
                     {call::type::join,
                      fmt::format("joining the cluster at {:?}", settings_.join),
                      std::nullopt,
                      {actors::name_message_kind::join, 0, actors::text_of(own)}},
                     settings_.join_timeout);
  } catch (const error& failure) {
    close_and_report(std::chrono::milliseconds{200});
    stop();
    throw error{errc::cannot_join, failure.what()};
  }
  if (settings_.drain_on_sigterm)
    termination_ = drivers::signal_watch::start(SIGTERM, [this] { drain_and_exit(); });
}

void engine::drain_and_exit() noexcept {
  const deadline limit{settings_.close_timeout};
  const auto await = [](operation* step) {
    const request pending = access::adopt(*step);
    step->group->owner->progress().wait({&step, 1}, deadline{}.when());
    if (const auto failure = pending.failure(); failure && failure->code() != errc::closed)
      drivers::logger::error("{}", failure->what());
  };
  await(actors::start_broker_call(*this, std::nullopt, nullptr, limit));
  await(actors::start_call(
      *this, std::make_shared<call>(call{call::type::dismiss, "ending the published actors"}),
      limit));
  // What those have sent still gets a moment, even if they have used up the time.
  close_and_report(std::max(limit.when(), deadline{std::chrono::seconds{1}}.when()));
  std::fflush(nullptr);
  std::_Exit(0);
}

void engine::find_server(std::shared_ptr<const call> asked, std::string address, deadline limit) {
  const auto search = [this, asked = std::move(asked), address = std::move(address), limit] {
    actors::server_found found{asked, std::nullopt, {}};
    try {
      const drivers::keyring keys = drivers::cluster_keys(settings_);
      const auto until = std::min(limit.when(), deadline{settings_.connect_timeout}.when());
      const drivers::server_record server =
          drivers::inquire({address, keys, until, false, &stopping_}).server;
      if (server.member.at.host != drivers::host_identity() || server.took_client_key)
        reach_other_hosts();
      found.id = control_->visit(server, keys);
    } catch (const std::runtime_error& failure) {
      found.failure = failure.what();
    }

    post_to<actors::name_service>(std::move(found));
  };
  const std::lock_guard lock{searches_mutex_};
  std::erase_if(searches_, [](const std::future<void>& each) {
    return each.wait_for(std::chrono::seconds{0}) == std::future_status::ready;
  });
  const drivers::signals_blocked for_the_thread;
  if (!searches_ended_)
    searches_.push_back(std::async(std::launch::async, search));
}

/// A client makes its network drivers only when it needs them.
void engine::reach_other_hosts() {
  std::call_once(networked_, [&] {
    drivers::fill_standard_streams();
    drivers::driver_set made = drivers::make_drivers(
        {settings_, heap_, true, !settings_.alloc_default_device, registering_, true}, options_);
    if (!lane_.enter())
      return;
    add_drivers(std::move(made));
    lane_.leave();
  });
}

} // namespace troupe::detail
