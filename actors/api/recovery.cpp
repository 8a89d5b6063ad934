// What the ranks of a group do after a loss.

#include <troupe/group.hpp>

#include "actors/api/posting.hpp"

namespace troupe {

using detail::operation;

void group::revoke() const {
  state_->owner->post(actors::post_revoke{state_});
}

owning_request<consensus> group::agree(std::uint64_t flags, const wait_options& options) const {
  operation& op = actors::make_operation(state_, {operation::type::agree});
  actors::give_result(op, consensus{flags});
  actors::set_deadline(op, options.deadline);
  actors::posting{}(actors::post_agreement{&op});
  return owning_request<consensus>{&op};
}

owning_request<survivors> group::shrink(const wait_options& options) const {
  operation& op = actors::make_operation(state_, {operation::type::shrink});
  actors::give_result(op, survivors{*this});
  actors::set_deadline(op, options.deadline);
  actors::posting{}(actors::post_agreement{&op});
  return owning_request<survivors>{&op};
}

} // namespace troupe
