#include "actors/api/cluster_session.hpp"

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
#include "drivers/service_thread.hpp"

namespace troupe::detail {

using actors::call;

void cluster_session::join(const drivers::member_record& own) {
  try {
    actors::run_call(owner_,
                     {call::type::join,
                      fmt::format("joining the cluster at {:?}", owner_.settings().join),
                      std::nullopt,
                      {actors::name_message_kind::join, 0, actors::text_of({own})}},
                     owner_.settings().join_timeout);
  } catch (const error& failure) {
    owner_.close_and_report(std::chrono::milliseconds{200});
    owner_.stop();
    throw error{errc::cannot_join, failure.what()};
  }
  if (owner_.settings().drain_on_sigterm)
    termination_ = drivers::signal_watch::start(SIGTERM, [this] { drain_and_exit(); });
}

void cluster_session::drain_and_exit() noexcept {
  const deadline limit{owner_.settings().close_timeout};
  const auto await = [](operation* step) {
    const request pending = access::adopt(*step);
    step->group->owner->progress().wait({&step, 1}, deadline{}.when());
    if (const auto failure = pending.failure(); failure && failure->code() != errc::closed)
      drivers::logger::error("{}", failure->what());
  };
  await(actors::start_broker_call(owner_, std::nullopt, nullptr, limit));
  await(actors::start_call(
      owner_, std::make_shared<call>(call{call::type::dismiss, "ending the published actors"}),
      limit));
  // What those have sent still gets a moment, even if they have used up the time.
  owner_.close_and_report(std::max(limit.when(), deadline{std::chrono::seconds{1}}.when()));
  std::fflush(nullptr);
  std::_Exit(0);
}

void cluster_session::find_server(std::shared_ptr<const call> asked, std::string address,
                                  deadline limit) {
  const auto search = [this, asked = std::move(asked), address = std::move(address), limit] {
    actors::server_found found{asked, std::nullopt, {}};
    try {
      const drivers::keyring keys = drivers::cluster_keys(owner_.settings());
      const auto until = std::min(limit.when(), deadline{owner_.settings().connect_timeout}.when());
      const drivers::server_record server =
          drivers::inquire({address, keys, until, false, &stopping_}).server;
      if (server.member.at.host != drivers::host_identity() || server.took_client_key)
        owner_.reach_other_hosts();
      found.id = owner_.control().visit(server, keys);
    } catch (const std::runtime_error& failure) {
      found.failure = failure.what();
    }
    owner_.post_to<actors::name_service>(std::move(found));
  };
  const std::lock_guard lock{searches_mutex_};
  std::erase_if(searches_, [](const std::future<void>& each) {
    return each.wait_for(std::chrono::seconds{0}) == std::future_status::ready;
  });
  const drivers::signals_blocked for_the_thread;
  if (!searches_ended_)
    searches_.push_back(std::async(std::launch::async, search));
}

void cluster_session::stop() noexcept {
  termination_.reset();
  stopping_.ring();
  const std::lock_guard lock{searches_mutex_};
  searches_ended_ = true;
  searches_.clear();
}

} // namespace troupe::detail
