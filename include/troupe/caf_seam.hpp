// The part of what differs between CAF 0.17 and CAF 1 that users' templates need. Include
// <troupe/actors.hpp> in its place.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include <caf/actor_system.hpp>
#include <caf/scheduled_actor.hpp>
#include <troupe/block.hpp>
#include <troupe/buffer.hpp>
#include <troupe/cluster_state.hpp>
#include <troupe/error.hpp>
#include <troupe/peer.hpp>
#include <troupe/region.hpp>

// CAF 1.1.0 gives CAF_VERSION a value below that of 0.17.
#ifdef CAF_VERSION_MAJOR
#include <caf/is_error_code_enum.hpp>
#include <caf/scheduler.hpp>

// High enough to be clear of applications' own blocks.
CAF_BEGIN_TYPE_ID_BLOCK(troupe_messages, 0x3e00)
CAF_ADD_TYPE_ID(troupe_messages, (troupe::errc))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::buffer))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::peer))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::member_joined))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::member_lost))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::region_key))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::block))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::cluster_state))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::subscribed))
CAF_ADD_TYPE_ID(troupe_messages, (troupe::messages_missed))
CAF_END_TYPE_ID_BLOCK(troupe_messages)

CAF_ERROR_CODE_ENUM(troupe::errc)
#else
#include <caf/execution_unit.hpp>
#include <caf/meta/load_callback.hpp>
#include <caf/meta/type_name.hpp>
#endif

namespace troupe {
namespace detail {

/// How a buffer looks to a serialiser. Its bytes are in here only if Troupe does not carry them
/// beside the message.
struct buffer_stand_in {
  bool beside = false;
  std::string bytes = {};
};

buffer_stand_in stand_in_for(const buffer& bytes);
bool restore(buffer& bytes, buffer_stand_in&& from);

#ifdef CAF_VERSION_MAJOR
using caf_context = caf::scheduler;
using caf_enqueue_result = bool;
using caf_byte = std::byte;

template <class Inspector, class Object, class... Fields>
bool inspect_fields(Inspector& inspector, Object& object, const char* /*name*/,
                    std::pair<const char*, Fields*>... fields) {
  return inspector.object(object).fields(inspector.field(fields.first, *fields.second)...);
}
#else
using caf_context = caf::execution_unit;
using caf_enqueue_result = void;
using caf_byte = char;

template <class Inspector, class Object, class... Fields>
auto inspect_fields(Inspector& inspector, Object& /*object*/, const char* name,
                    std::pair<const char*, Fields*>... fields) {
  return inspector(caf::meta::type_name(name), *fields.second...);
}
#endif

/// An `Actor` that only `lane` runs, whoever spawns or wakes it. `Pointer` is any kind of pointer.
template <class Actor, class Pointer = std::shared_ptr<caf_context>>
class pinned : public Actor {
public:
  template <class... Arguments>
  pinned(caf::actor_config& settings, Pointer lane, Arguments&&... arguments)
      : Actor(settings, std::forward<Arguments>(arguments)...), lane_{std::move(lane)} {}

  using caf::abstract_actor::enqueue;

  caf_enqueue_result enqueue(caf::mailbox_element_ptr element, caf_context* /*sender*/) final {
    return Actor::enqueue(std::move(element), &*lane_);
  }

  void launch(caf_context* /*spawner*/, bool lazy, bool hide) final {
    Actor::launch(&*lane_, lazy, hide);
  }

protected:
  caf_context& pinned_to() const noexcept { return *lane_; }

private:
  static_assert(std::derived_from<Actor, caf::scheduled_actor>, "a blocking actor needs a thread");

  Pointer lane_;
};

} // namespace detail

// CAF finds each `inspect` by itself, to serialise and print the types that actors may send.

template <class Inspector>
auto inspect(Inspector& inspector, member_joined& event) {
  return detail::inspect_fields(inspector, event, "member_joined", std::pair{"id", &event.id},
                                std::pair{"address", &event.address});
}

template <class Inspector>
auto inspect(Inspector& inspector, member_lost& event) {
  return detail::inspect_fields(inspector, event, "member_lost", std::pair{"id", &event.id},
                                std::pair{"left", &event.left}, std::pair{"reason", &event.reason});
}

template <class Inspector>
auto inspect(Inspector& inspector, cluster_state& state) {
  return detail::inspect_fields(
      inspector, state, "cluster_state", std::pair{"self", &state.self},
      std::pair{"view", &state.view}, std::pair{"is_serving", &state.is_serving},
      std::pair{"members", &state.members}, std::pair{"unreachable", &state.unreachable},
      std::pair{"views", &state.views}, std::pair{"lapses", &state.lapses},
      std::pair{"rejoins", &state.rejoins});
}

template <class Inspector>
auto inspect(Inspector& inspector, subscribed& event) {
  return detail::inspect_fields(inspector, event, "subscribed", std::pair{"topic", &event.topic});
}

template <class Inspector>
auto inspect(Inspector& inspector, messages_missed& event) {
  return detail::inspect_fields(inspector, event, "messages_missed",
                                std::pair{"topic", &event.topic});
}

template <class Inspector>
auto inspect(Inspector& inspector, region_key& key) {
  return detail::inspect_fields(inspector, key, "region_key", std::pair{"owner", &key.owner},
                                std::pair{"secret", &key.secret}, std::pair{"bytes", &key.bytes},
                                std::pair{"terms", &key.terms});
}

template <class Inspector>
auto inspect(Inspector& inspector, block& read) {
  return detail::inspect_fields(inspector, read, "block", std::pair{"kind", &read.kind},
                                std::pair{"writer", &read.writer}, std::pair{"key", &read.key},
                                std::pair{"bytes", &read.bytes}, std::pair{"data", &read.data},
                                std::pair{"reason", &read.reason});
}

#ifdef CAF_VERSION_MAJOR
template <class Inspector, class Enum>
requires std::same_as<Enum, errc> || std::same_as<Enum, peer> || std::same_as<Enum, block_kind>
bool inspect(Inspector& inspector, Enum& value) {
  using number = std::underlying_type_t<Enum>;
  return inspector.apply([&] { return static_cast<number>(value); },
                         [&](number loaded) { value = Enum{loaded}; });
}

template <class Inspector>
bool inspect(Inspector& inspector, buffer& bytes) {
  auto seen = Inspector::is_loading ? detail::buffer_stand_in{} : detail::stand_in_for(bytes);
  return inspector.object(bytes).fields(inspector.field("beside", seen.beside),
                                        inspector.field("bytes", seen.bytes)) &&
         (!Inspector::is_loading || detail::restore(bytes, std::move(seen)));
}
#else
template <class Inspector>
typename Inspector::result_type inspect(Inspector& inspector, buffer& bytes) {
  auto seen = Inspector::reads_state ? detail::stand_in_for(bytes) : detail::buffer_stand_in{};
  return inspector(
      caf::meta::type_name("buffer"), seen.beside, seen.bytes, caf::meta::load_callback([&] {
        return detail::restore(bytes, std::move(seen)) ? caf::error{}
                                                       : caf::make_error(caf::sec::end_of_stream);
      }));
}
#endif

} // namespace troupe
