#pragma once

#include <utility>

#include "actors/services/rma/operation.hpp"
#include "actors/transport/try_post.hpp"
#include "protocols/keyed_list.hpp"

namespace troupe::actors {

/// The one-sided operations that wait at an RMA origin, in order. The first may have a question
/// out, for a handler's number or a region, and none starts until the answer has come.
class rma_backlog {
public:
  explicit rma_backlog(const environment& known) noexcept : known_{known} {}

  bool empty() const noexcept { return waiting_.empty(); }
  const auto& operations() const noexcept { return waiting_; }

  /// Fails `op` instead if the backlog is full, or if the peer is `lost`.
  [[gnu::noinline]] void add(rma_operation& op, const shared_loss& lost);

  /// Offers the operations to `start` in order, until it returns false or a question is out.
  template <class Start>
  void start_each(Start start) {
    while (!waiting_.empty() && !is_asking_) {
      // The operation may be gone once it has started.
      rma_operation& op = *waiting_.front();
      const bool tried = op.extras().tried;
      count_.leave(op);
      if (!start(op)) {
        if (tried)
          op.edit_extras().tried = true;
        return count_.enter(op);
      }
      waiting_.pop_front();
    }
  }

  /// Keeps the operation of a try form, or gives it back. Returns false if it is not the last here.
  bool reconsider_last(reconsider request);

  /// Returns false if `op` is not in the backlog.
  bool withdraw(rma_operation& op, errc why);
  void fail_all(const shared_loss& lost);

  bool is_asking() const noexcept { return is_asking_; }

  /// Notes that `op` needs an answer. Returns false if a question is out already.
  bool begin_question(const rma_operation& op) noexcept;

  /// Ends the question. With a `refusal`, fails the operation that asked, if that still waits.
  void end_question(std::optional<errc> refusal = {});

private:
  void note_gone(rma_operation& op);

  protocols::keyed_list<rma_operation*> waiting_;
  const environment& known_;
  backlog_count count_;
  bool is_asking_ = false;
  const rma_operation* asker_ = nullptr; ///< Null if the operation that asked has been cancelled.
};

} // namespace troupe::actors
