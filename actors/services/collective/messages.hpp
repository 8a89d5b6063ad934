// What the actors of collectives say to each other.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "actors/runtime/packets.hpp"
#include "actors/services/collective/operation.hpp"
#include "actors/transport/service.hpp"
#include "collectives/rank_layout.hpp"
#include "protocols/agreement.hpp"

namespace troupe::actors {

class collective_driver_actor;
class collective_scheduler;
class team_setup;

/// A group's session. Its driver actor owns it; to others it is only a name.
struct session_entry;

using shared_rank_layout = std::shared_ptr<const collectives::rank_layout>;

/// The driver that serves a group, if any does.
struct driver_session {
  std::string name = "none";
  collective_driver_actor* actor = nullptr;
  session_entry* session = nullptr;
  poll_source* source = nullptr;
};

/// The steps of a session's start.
enum class session_step : std::uint8_t { offer, connect, confirm };

// clang-format off

// To a schedule actor or a driver actor, which answers each start with one `call_ended` or
// `call_declined`.
struct start_schedule { collective_operation* op; const collectives::rank_layout* places; };
struct start_request { collective_operation* op; session_entry* session; };
/// A short call tries these before `start_operation`: the scheduler gets the first, and passes the
/// second to the driver. If that sets `has_finished`, nobody keeps `op`.
struct run_call { collective_operation* op; bool* has_finished; };
struct run_request { run_call call; session_entry* session; };
// Each of the next three brings a reference to its operation, which its handler must release.
struct stop_call { collective_operation* op; session_entry* session; };
struct name_awaited { collective_operation* op; session_entry* session; };
/// Nothing more will come from `rank`, so the call fails if it awaits that rank.
struct give_up_on { collective_operation* op; session_entry* session; int rank; fault why;
                    bool has_died = false; }; ///< If so, the rank's last write may be half done.

// To the collective scheduler.
struct call_failed { collective_operation* op; fault why; };
struct call_ended { collective_operation* op; };
struct call_declined { collective_operation* op; };
struct call_stalled { protocols::call_id id; int rank; };
/// A schedule has stopped, and `rank` may be waiting for one of its steps.
struct partner_stranded { protocols::call_id id; int rank; };

struct availability { collective_operation* op; bool available; };
struct team_set_up { team_state* group; shared_rank_layout places; driver_session driver;
                  std::optional<fault> why; };

// Between the collective scheduler and the agreement service, during a shrink.
struct calls_spared { std::shared_ptr<const detail::group_state> group; protocols::revocation terms; };
struct group_retired { std::uint64_t group; protocols::gaps failed; }; ///< Its calls have ended.
struct retire_group { std::shared_ptr<const detail::group_state> group;
                      address<calls_spared, group_retired> shrinker; };

// To the team setup.
struct set_up_team { team_state* group; std::shared_ptr<const detail::group_state> members;
                 std::shared_ptr<const drivers::collective_maker> wanted; }; ///< Null: the setting.
struct round_ended { team_state* group; collective_operation* op; };
struct step_taken { team_state* group; session_entry* session; collective_offer offer;
                    std::optional<std::string> refusal; };
struct release_session { driver_session driver; };

// To a collective driver.
struct take_step { team_state* group; session_step which; session_entry* session;
                   shared_rank_layout places; std::vector<collective_offer> offers; };
struct close_session { session_entry* session; };
struct ask_available { collective_operation* op; session_entry* session; };
// clang-format on

/// A control message between collective schedulers, which has yet to be started.
inline transfer& make_header(const service_context& transport, const partner& to,
                             const protocols::call_id& id,
                             const protocols::collective_header& header,
                             std::string_view cause = {}) {
  return transport.make_control(
      to, {id.stream, id.sequence}, bytes_of(header),
      detail::copy_of(std::as_bytes(std::span{cause.substr(0, protocols::max_cause_bytes)})));
}

} // namespace troupe::actors
