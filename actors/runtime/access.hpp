#pragma once

#include <memory>
#include <utility>

#include <troupe/troupe.hpp>

namespace troupe::detail {

/// Lets the library reach inside its own handles.
struct access {
  static std::shared_ptr<engine> engine_of(const node& handle) { return handle.engine(); }
  static const std::shared_ptr<engine>& engine_of(const lane& handle) noexcept {
    return handle.engine_;
  }
  static operation*& operation_of(request& handle) noexcept { return handle.operation_; }
  static early_result& early_result_of(request& handle) noexcept { return handle.early_; }
  static const auto& state_of(const group& handle) noexcept { return handle.state_; }
  static const auto& sink_of(const completion& handle) noexcept { return handle.sink_; }
  static const auto& free_list_of(const packet_pool& handle) noexcept { return handle.free_list_; }
  static auto& holder_of(event& told) noexcept { return told.owned_; }

  template <class Request = request>
  static Request adopt(operation& op) noexcept {
    return Request{&op};
  }

  static group make_group(std::shared_ptr<const group_state> state) noexcept {
    return group{std::move(state)};
  }

  /// For the simulation, which starts its engines itself.
  static node make_node(std::shared_ptr<engine> runner) noexcept { return node{std::move(runner)}; }

  static lane make_lane(std::shared_ptr<engine> runner) noexcept { return lane{std::move(runner)}; }

  static packet_pool make_pool(std::shared_ptr<packet_free_list> free_list) noexcept {
    return packet_pool{std::move(free_list)};
  }

  static rpc make_call(arrived_call& call) noexcept { return rpc{call}; }

  static draft make_draft(draft::loan loan) noexcept {
    draft made;
    made.loan_ = std::move(loan);
    return made;
  }

  static buffer make_buffer(std::shared_ptr<std::byte> data, std::size_t size) noexcept {
    buffer made;
    made.data_ = std::move(data);
    made.size_ = size;
    return made;
  }
};

} // namespace troupe::detail
