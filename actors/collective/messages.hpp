// What the actors of collectives say to each other.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "actors/messages.hpp"
#include "collectives/geography.hpp"

namespace troupe::actors {

/// A group's session. Its driver actor owns it; to others it is only a name.
struct session_entry;

using shared_geography = std::shared_ptr<const collectives::geography>;

/// The driver that serves a group, if any does.
struct driver_seat {
  std::string name = "none";
  collective_driver_actor* actor = nullptr;
  session_entry* session = nullptr;
};

/// The steps of a session's start.
enum class session_step : std::uint8_t { offer, connect, confirm };

// clang-format off

// To whoever runs a call. It answers each start with one `call_ended`, or `call_declined`.
struct start_schedule { operation* op; const collectives::geography* places; };
struct start_request { operation* op; session_entry* session; };
struct stop_call { operation_ref op; session_entry* session; };
struct name_awaited { operation_ref op; session_entry* session; };
/// Nothing more will come from `rank`, so the call fails if it awaits that one.
struct give_up_on { operation_ref op; session_entry* session; int rank; fault why;
                    bool has_died = false; }; ///< If so, what it wrote last may be half done.

// To the conductor.
struct call_failed { operation* op; fault why; };
struct call_ended { operation* op; };
struct call_declined { operation* op; };
struct call_stalled { protocols::call_id id; int rank; };
/// A schedule has stopped, and `rank` may be waiting for one of its steps.
struct partner_forsaken { protocols::call_id id; int rank; };
struct question_failed { protocols::call_id id; int rank; fault why; };
struct availability { operation* op; bool available; };
struct convened { assembly* group; shared_geography places; driver_seat seat;
                  std::optional<fault> why; };

// To the convener.
struct convene { assembly* group; std::shared_ptr<const detail::group_state> members;
                 std::shared_ptr<const drivers::collective_maker> wanted; }; ///< Null: the setting.
struct round_ended { assembly* group; operation* op; };
struct step_taken { assembly* group; session_entry* session; collective_offer offer;
                    std::optional<std::string> refusal; };
struct vacate { driver_seat seat; };

// To a collective driver.
struct take_step { assembly* group; session_step which; session_entry* session;
                   shared_geography places; std::vector<collective_offer> offers; };
struct close_session { session_entry* session; };
struct ask_available { operation* op; session_entry* session; };

// clang-format on

} // namespace troupe::actors
