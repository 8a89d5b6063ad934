// How the API hands an operation to its lane, in an ordinary post or in a `try_` call.
#pragma once

#include <troupe/attempt.hpp>

#include "actors/api/engine.hpp"
#include "actors/runtime/operation_pool.hpp"
#include "actors/transport/completion.hpp"
#include "actors/transport/errors.hpp"
#include "protocols/shape.hpp"

namespace troupe::actors {

[[gnu::cold, gnu::noinline]] inline void reject_closed(operation& op) {
  reject(op, node_closed());
}

/// Rejects an operation whose buffer is null, or else whose rank is wrong.
[[gnu::cold, gnu::noinline]] void reject_arguments(operation& op);

/// The fault of naming `rank` in a group of `size`, which lacks it.
[[gnu::cold, gnu::noinline]] fault no_such_rank(int rank, int size);

/// The fault of a list that has a rank twice, or one outside a group of `size`.
std::optional<fault> fault_among(std::vector<int> ranks, int size);

/// Checks a receive or a probe, and posts it.
operation& submit_receive(operation& op, const recv_options& options);

/// As `submit_receive`, but the matcher has seen `op` on return. Returns false, and has done
/// nothing, if a handler of another lane would have to wait for that.
bool submit_receive_now(operation& op);

inline bool has_memory(const operation& op) noexcept {
  return op.where.base != nullptr || op.where.size == 0 || op.where.form != nullptr;
}

/// Gives `op` the memory of `data`, with its layout and any container that owns it.
template <class Operation>
Operation& attach(Operation& op, detail::payload&& data) {
  op.detachable = data.detachable;
  if (data.where.form != nullptr || data.owner != nullptr) {
    op.has_container = data.owner != nullptr;
    op.edit_extras().container = std::move(data.owner);
  }
  op.where = std::move(data.where);
  // So that the node sees it finish, and looks for a failure of the device.
  if (detail::is_on_gpu(op.where))
    op.add(follow_up::wake);
  if (op.kind != operation::type::receive)
    op.bytes = op.where.size;
  return op;
}

inline void set_deadline(operation& op, time_limit limit) noexcept {
  if (limit.is_set()) [[unlikely]]
    op.edit_extras().deadline = limit.when();
}

/// Has `op` wait for the work that is now on `stream`, in the runtime of `data` if that has one.
/// Returns why it cannot.
[[gnu::noinline]] std::optional<fault>
mark_stream(operation& op, gpu_stream stream, std::initializer_list<const detail::placement*> data);

/// As `mark_stream`, if there is a stream. Returns false if it has rejected `op`.
inline bool await_stream(operation& op, gpu_stream stream,
                         std::initializer_list<const detail::placement*> data) {
  if (!stream) [[likely]]
    return true;
  auto why = mark_stream(op, stream, data);
  if (why)
    reject(op, std::move(*why));
  return !why;
}

/// For `stream_waits`: as `mark_stream`, and has later work on `stream` wait for the send or
/// receive.
[[gnu::noinline]] std::optional<fault> join_stream(operation& op, gpu_stream stream);

/// As `await_stream`, for the options of a send or a receive.
template <class Options>
bool await_stream(operation& op, const Options& options) {
  if (!options.stream || !options.stream_waits) [[likely]]
    return await_stream(op, options.stream, {&op.where});
  auto why = join_stream(op, options.stream);
  if (why)
    reject(op, std::move(*why));
  return !why;
}

/// Has `op` own the result that its request hands back.
template <class Result>
Result& give_result(operation& op, Result initial) {
  auto holder = std::make_unique<detail::holder_of<Result>>(std::move(initial));
  Result& result = holder->container;
  op.edit_extras().container = std::move(holder);
  return result;
}

/// Makes `Service` the owner of `op`, and returns the message that posts it.
template <class Service>
submit<Service> for_service(operation& op) noexcept {
  static_assert(Service::template accepts<cancel>);
  auto* const owner = op.group->owner->service<Service>();
  op.owner = owner;
  return {owner, &op};
}

/// Lets `drop` tell an exception that unwinds past the request from one that was already in flight,
/// as when a destructor sends. Receives are cancelled either way.
inline void count_exceptions(operation& op) noexcept {
  op.exceptions = std::uncaught_exceptions();
}

/// The ordinary form of a post.
struct posting {
  template <class Message, class... Then>
  void operator()(Message message, Then... then) const noexcept {
    if (!message.op->group->owner->post(message, then...)) [[unlikely]]
      reject_closed(*message.op);
    if constexpr (!std::same_as<Message, post_receive>)
      if (!message.op->is_done()) [[unlikely]]
        count_exceptions(*message.op);
  }
};

/// The `try_` form of a post. If the settings have the lock mode `gives_up`, it answers `retry` in
/// place of waiting for a busy lane.
class trying {
public:
  explicit trying(protocols::lock_mode gives_up = protocols::lock_mode::send) noexcept
      : gives_up_{gives_up} {}

  template <class Message>
  void operator()(Message message) noexcept {
    operation& op = *message.op;
    const environment& known = *op.group->known;
    const bool visited = known.home.visit(!known.settings.has(gives_up_), [&] {
      known.home.deliver_and_settle(op.group->owner->node(), message);
      if (!op.is_done())
        known.home.deliver_and_settle(op.group->owner->node(), reconsider{&op, &refusal_});
      // Polls, so that a caller who only retries still frees room.
      if (refusal_ != retry_reason::none)
        known.progress.poll_before_leaving();
    });
    if (!visited && known.home.has_stopped())
      reject_closed(op);
    else if (!visited)
      refusal_ = retry_reason::lock;
  }

  /// Takes over `op`. Throws its error if it has failed already.
  template <class Request = request>
  basic_attempt<Request> result(operation& op) const {
    if (refusal_ != retry_reason::none) {
      release(op);
      return {post_outcome::retry, refusal_};
    }
    auto pending = detail::access::adopt<Request>(op);
    if (!op.is_done()) {
      count_exceptions(op);
      return {post_outcome::posted, refusal_, std::move(pending)};
    }
    pending.wait();
    return {post_outcome::done, refusal_, std::move(pending)};
  }

private:
  protocols::lock_mode gives_up_;
  retry_reason refusal_ = retry_reason::none;
};

} // namespace troupe::actors
