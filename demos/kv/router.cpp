// Passes each request to the first copy of its shard. The supervisor pauses it to move copies.

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "kv.hpp"

namespace kv {
namespace {

struct routes {
  std::array<std::array<caf::actor, 2>, shard_count> copies;
  bool paused = true;
  std::vector<std::function<void()>> held;
  int in_flight = 0;
  std::optional<caf::response_promise> pausing; ///< Answered once nothing is in flight.

  void settle() {
    if (in_flight == 0 && pausing)
      std::exchange(pausing, std::nullopt)->deliver(true);
  }

  void when_running(std::function<void()> action) {
    paused ? held.push_back(std::move(action)) : action();
  }
};

/// Answers the present request with the `Results` of the shard.
template <class... Results, class Verb, class... Rest>
caf::delegated<Results...> pass_on(caf::event_based_actor* self, const std::shared_ptr<routes>& own,
                                   Verb verb, const std::string& key, const Rest&... rest) {
  own->when_running([=, promise = self->make_response_promise()] {
    const auto finish = [own, answer = promise](const auto&... results) {
      caf::response_promise{answer}.deliver(results...);
      --own->in_flight;
      own->settle();
    };
    ++own->in_flight;
    self->request(own->copies.at(hash_of(key) % shard_count)[0], patience, verb, key, rest...)
        .then([=](const Results&... results) { finish(results...); },
              [=](const caf::error& failure) { finish(failure); });
  });
  return {};
}

std::string describe(const routes& own, const troupe::node& node) {
  const std::vector<troupe::member> members = node.members();
  std::string text;
  for (int number = 0; const auto& pair : own.copies) {
    text += "shard " + std::to_string(number++) + ":";
    for (const caf::actor& copy : pair)
      for (const troupe::member& each : members)
        text += copy && each.id == node.peer_of(copy) ? " " + each.address : "";
    text += "\n";
  }
  return text;
}

} // namespace

caf::behavior router(caf::event_based_actor* self, const std::shared_ptr<troupe::node>& node) {
  const auto own = std::make_shared<routes>();
  return {
      [=](caf::get_atom verb, const std::string& key) {
        return pass_on<bool, std::string>(self, own, verb, key);
      },
      [=](caf::put_atom verb, const std::string& key, const std::string& value) {
        return pass_on<bool>(self, own, verb, key, value);
      },
      [=](caf::delete_atom verb, const std::string& key) {
        return pass_on<bool>(self, own, verb, key);
      },
      [=](caf::get_atom) {
        own->when_running([=, promise = self->make_response_promise()]() mutable {
          promise.deliver(describe(*own, *node));
        });
        return caf::delegated<std::string>{};
      },
      // From the supervisor.
      [=](caf::close_atom) {
        own->paused = true;
        own->pausing = self->make_response_promise();
        own->settle();
        return caf::delegated<bool>{};
      },
      [=](caf::update_atom, std::int32_t shard, const caf::actor& first, const caf::actor& second) {
        own->copies.at(static_cast<std::size_t>(shard)) = {first, second};
      },
      [=](caf::open_atom) {
        own->paused = false;
        for (const auto& action : std::exchange(own->held, {}))
          action();
      },
  };
}

} // namespace kv
