// A whole service, as docs/architecture.md describes it: each node has a counter, to which any rank
// can add.

#include <unistd.h>

#include <cstdio>

#include <fmt/format.h>

#include "actors/api/posting.hpp"
#include "actors/transport/supervisor.hpp"
#include "protocols/pending_calls.hpp"
#include "tests/support/job.hpp"

namespace troupe::test {
namespace {

using namespace actors;

struct addition : operation {
  static constexpr bool is_pooled = false;

  std::string describe() const override { return fmt::format("addition at rank {}", rank); }
  operation_traits traits() const noexcept override { return {}; }

  std::int64_t amount = 0;
};

struct counter_message {
  enum class purpose : std::uint64_t { question, answer } what;
  std::uint64_t call;
  std::int64_t amount;
};

class counter_service : public service_actor<start_operation, cancel, control_arrived, peer_down,
                                             drain, report_waits> {
public:
  static constexpr std::int64_t unanswered = -1; ///< The peer ignores this amount.
  static constexpr std::int64_t poison = -2;     ///< The caller's counter throws at this amount.
  static constexpr std::int64_t cannot_drain =
      -4; ///< With this value, a counter throws at `drain`.

  using service_actor::service_actor;

  void on(start_operation request) {
    auto& op = static_cast<addition&>(*request.op);
    if (op.amount == poison)
      throw std::logic_error{"poison"};
    transport_.send(peer_of(op), counter_message{question, pending_.add(&op), op.amount});
    transport_.watch(peer_of(op));
  }

  void on(control_arrived message) {
    const auto heard = transport_.read<counter_message>(message, "a counter");
    if (heard && heard->what == question && heard->amount != unanswered)
      transport_.send(message.from->id,
                      counter_message{answer, heard->call, value_ += heard->amount});
    if (heard && heard->what == answer && pending_.find(heard->call) != nullptr) {
      result_of<std::int64_t>(*pending_.at(heard->call)) = heard->amount;
      end(heard->call);
    }
  }

  void on(cancel request) {
    pending_.for_each([&](std::uint64_t call, const addition* op) {
      if (op == request.op)
        end(call, cancellation(request.why));
    });
    release(*request.op);
  }

  void on(const peer_down& peer) {
    pending_.for_each([&](std::uint64_t call, const addition* op) {
      if (peer_of(*op) == peer.id)
        end(call, fault_of(*peer.why, op->rank));
    });
  }

  void on(drain /*request*/) {
    if (value_ == cannot_drain)
      throw std::logic_error{"poison"};
    is_draining_ = true;
    report_if_drained();
  }

  void on(const report_waits& request) {
    pending_.for_each([&](std::uint64_t /*call*/, addition* op) { request.report->add(*op); });
  }

private:
  using enum counter_message::purpose;

  void end(std::uint64_t call, std::optional<fault> why = {}) {
    addition& op = *pending_.take(call);
    why ? fail(known_, op, std::move(*why)) : actors::finish(known_, op);
    report_if_drained();
  }

  void report_if_drained() {
    if (pending_.empty() && std::exchange(is_draining_, false))
      transport_.report_drained();
  }

  std::int64_t value_ = 0;
  protocols::pending_calls<addition*> pending_;
  bool is_draining_ = false;
};

/// The public call. Its result is the counter's new value.
owning_request<std::int64_t> add_at(const group& ranks, int rank, std::int64_t amount,
                                    time_limit limit = {}) {
  auto& op = make_operation<addition>(detail::access::state_of(ranks), {.rank = rank});
  op.amount = amount;
  give_result(op, std::int64_t{});
  set_deadline(op, limit);
  posting{}(for_service<counter_service>(op));
  return detail::access::adopt<owning_request<std::int64_t>>(op);
}

struct counting_job {
  counting_job() {
    for (const node& each : ranks.nodes)
      detail::access::engine_of(each)->add_service<counter_service>(20);
  }

  std::int64_t add_and_wait(int from, int to, std::int64_t amount) const {
    auto pending = add_at(ranks[from], to, amount);
    test::finish(pending);
    return pending.take();
  }

  job ranks{3};
};

/// What the process prints on its standard error during `action`.
std::string errors_during(const std::function<void()>& action) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file{std::tmpfile(), std::fclose};
  const int usual = ::dup(STDERR_FILENO);
  ::dup2(::fileno(file.get()), STDERR_FILENO);
  action();
  ::dup2(usual, STDERR_FILENO);
  ::close(usual);
  std::string text(4096, '\0');
  text.resize(static_cast<std::size_t>(::pread(::fileno(file.get()), text.data(), text.size(), 0)));
  return text;
}

TEST_CASE_FIXTURE(counting_job, "a service that is added by one line talks to its peers") {
  CHECK(add_and_wait(0, 2, 5) == 5);
  CHECK(add_and_wait(1, 2, 7) == 12);
  CHECK(add_and_wait(2, 2, 1) == 13);
  CHECK(add_and_wait(2, 0, 4) == 4);
  CHECK(thrown_by([&] {
          detail::access::engine_of(ranks.nodes[0])->add_service<counter_service>(20);
        }).code() == errc::invalid_argument);
}

TEST_CASE_FIXTURE(counting_job, "an added service's requests can be cancelled, and time out") {
  auto pending = add_at(ranks[0], 1, counter_service::unanswered);
  CHECK(pending.cancel());
  const error late = failure_of(add_at(ranks[0], 1, counter_service::unanswered, 20ms));
  CHECK(late.code() == errc::timed_out);
  CHECK_HAS(late.what(), "rank 0: addition at rank 1 failed: its deadline passed");
}

TEST_CASE_FIXTURE(counting_job, "an added service hears of a loss, also of an earlier one") {
  auto pending = add_at(ranks[0], 1, counter_service::unanswered);
  CHECK(add_and_wait(0, 1, 1) == 1);
  ranks.nodes[1].close();
  CHECK(failure_of(pending).code() == errc::peer_lost);
  CHECK_HAS(failure_of(add_at(ranks[0], 1, 1)).what(), "rank 1 has closed its node");
}

TEST_CASE_FIXTURE(counting_job, "a node closes only once an added service has drained") {
  auto pending = add_at(ranks[0], 1, counter_service::unanswered);
  request closing = ranks.nodes[0].start_close();
  CHECK(failure_of(add_at(ranks[0], 1, 1)).code() == errc::closed);
  CHECK(add_and_wait(1, 0, 3) == 3);
  CHECK_FALSE(closing.test());
  CHECK(pending.cancel());
  test::finish(closing);
}

TEST_CASE_FIXTURE(counting_job, "a node closes although a service throws while it drains") {
  add_and_wait(1, 0, counter_service::cannot_drain);
  CHECK_HAS(errors_during([&] { test::finish(ranks.nodes[0].start_close(deadline{})); }),
            "has thrown: poison");
}

TEST_CASE_FIXTURE(counting_job, "a report of a stall lists an added service's requests") {
  auto pending = add_at(ranks[0], 1, counter_service::unanswered);
  CHECK_HAS(errors_during([&] {
              detail::engine& runner = *detail::access::engine_of(ranks.nodes[0]);
              runner.known().home.post_now(runner.supervising(), report_stall{true});
            }),
            "troupe: rank 0:   addition at rank 1\n");
  CHECK(pending.cancel());
}

TEST_CASE_FIXTURE(counting_job, "a service that throws fails its requests, and all else goes on") {
  auto waiting = add_at(ranks[0], 1, counter_service::unanswered);
  request other = ranks[0].recv_new(1, 5);
  std::optional<error> thrown;
  CHECK_HAS(
      errors_during([&] { thrown = failure_of(add_at(ranks[0], 1, counter_service::poison)); }),
      "counter_service has thrown: poison");
  CHECK(thrown->code() == errc::internal);
  CHECK(failure_of(waiting).code() == errc::internal);
  test::finish(ranks[1].send(0, 5, bytes(3)));
  CHECK(test::finish(other).bytes == 3);
  CHECK(add_and_wait(0, 1, 2) == 2);
}

TEST_CASE("a transport actor that throws ends its links, and the process lives") {
  struct thrower : lane_actor<start_operation> {
    using lane_actor::lane_actor;
    responsibility responsible_for() const noexcept override { return {link}; }
    [[noreturn]] static void on(start_operation /*request*/) { throw std::logic_error{"broken"}; }
    std::optional<peer> link;
  };
  for (const bool has_one_link : {true, false}) {
    const job ranks{3};
    check_transfer(ranks[0], ranks[1], 8);
    check_transfer(ranks[0], ranks[2], 8);
    request from_one = ranks[0].recv_new(1, 0);
    request from_two = ranks[0].recv_new(2, 0);
    const environment& known = detail::access::engine_of(ranks.nodes[0])->known();
    known.home.visit(true, [&] {
      auto& actor = known.home.spawn<thrower>(known);
      actor.link = has_one_link ? std::optional{ranks[0].peer_of(1)} : std::nullopt;
      known.home.deliver_and_settle(actor, start_operation{nullptr});
    });
    CHECK_HAS(failure_of(from_one).what(), "has thrown: broken");
    CHECK(failure_of(ranks[1].recv_new(0, 0)).code() == errc::peer_lost);
    if (has_one_link)
      check_transfer(ranks[2], ranks[0], medium);
    else
      CHECK(failure_of(from_two).code() == errc::internal);
  }
}

} // namespace
} // namespace troupe::test
