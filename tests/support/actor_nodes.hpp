// Actor systems with embedded nodes, inside the test's process.
#pragma once

#include <barrier>
#include <deque>
#include <future>
#include <memory>
#include <optional>

#include <caf/all.hpp>
#include <troupe/actors.hpp>

#include "tests/support/job.hpp"
#include "tests/support/process.hpp"
#include "tests/support/signature.hpp"

namespace troupe::test {

/// A type of a user's, with a handle and a buffer deep inside.
struct order {
  std::string item;
  std::vector<buffer> drawings;
  caf::actor customer;
};

/// A type that no node can take, although one can send it.
struct garbled {
  std::int32_t value = 0;
};

template <class Inspector>
auto inspect(Inspector& inspector, order& x) {
  return detail::inspect_fields(inspector, x, "order", std::pair{"item", &x.item},
                                std::pair{"drawings", &x.drawings},
                                std::pair{"customer", &x.customer});
}

/// Reads one field more than it writes, so that decoding fails.
template <class Inspector>
auto inspect(Inspector& inspector, garbled& x) {
  std::int32_t more = 0;
#ifdef CAF_VERSION_MAJOR
  constexpr bool loading = Inspector::is_loading;
#else
  constexpr bool loading = Inspector::writes_state;
#endif
  return loading ? detail::inspect_fields(inspector, x, "garbled", std::pair{"value", &x.value},
                                          std::pair{"more", &more})
                 : detail::inspect_fields(inspector, x, "garbled", std::pair{"value", &x.value});
}

/// Floating-point numbers of each width, alone and in containers.
struct measures {
  std::vector<float> singles;
  std::map<std::int32_t, double> doubles;
  long double extended = 0;
};

template <class Inspector>
auto inspect(Inspector& inspector, measures& x) {
  return detail::inspect_fields(inspector, x, "measures", std::pair{"singles", &x.singles},
                                std::pair{"doubles", &x.doubles},
                                std::pair{"extended", &x.extended});
}

/// A type that cannot be sent at all.
struct local_only {};

using adder = caf::typed_actor<signature<std::int32_t, caf::add_atom, std::int32_t>>;

} // namespace troupe::test

CAF_BEGIN_TYPE_ID_BLOCK(tests, caf::first_custom_type_id)
CAF_ADD_TYPE_ID(tests, (troupe::test::order))
CAF_ADD_TYPE_ID(tests, (troupe::test::garbled))
CAF_ADD_TYPE_ID(tests, (troupe::test::measures))
CAF_ADD_TYPE_ID(tests, (troupe::test::adder))
CAF_ADD_TYPE_ID(tests, (std::vector<bool>))
#ifdef CAF_VERSION_MAJOR
CAF_ADD_TYPE_ID(tests, (troupe::test::local_only))
#endif
CAF_END_TYPE_ID_BLOCK(tests)

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::test::local_only)

namespace troupe::test {

inline adder::behavior_type add_to(std::int32_t base) {
  return {[=](caf::add_atom, std::int32_t more) { return base + more; }};
}

/// Answers with what it gets.
inline caf::behavior mirror() {
  return {[](std::int32_t x) { return x; },
          [](const std::string& x) { return x; },
          [](const order& x) { return x; },
          [](double x) { return x; },
          [](const measures& x) { return x; },
          [](const buffer& x) { return x; },
          [](const caf::actor& x) { return x; },
          [](const std::vector<bool>& x) { return x; },
          [](const std::vector<detail::caf_byte>& x) { return x; }};
}

struct actor_config : config {
  actor_config() {
#ifdef CAF_VERSION_MAJOR
    caf::init_global_meta_objects<caf::id_block::tests>();
#else
    add_message_types<caf::id_block::tests>();
#endif
    add_actor_type("adder", add_to);
  }
};

/// An actor system with its node. They are destroyed in the order that a program's would be.
struct actor_node {
  actor_node() = default;
  explicit actor_node(const setting_values& settings) {
    node.emplace(system, node_options{settings});
  }

  ~actor_node() {
    if (node)
      node->close();
  }

  const troupe::node* operator->() const { return &*node; }

  /// The next message that is one `T`.
  template <class T>
  T receive() {
    std::optional<T> got;
    self->receive([&](T& value) { got = std::move(value); }, caf::after(patience) >> [] {});
    REQUIRE(got.has_value());
    return std::move(*got);
  }

  template <class Result, class Handle, class... Arguments>
  Result ask(const Handle& whom, const Arguments&... arguments) {
    Result answer{};
    self->request(whom, patience, arguments...)
        .receive([&](Result& result) { answer = std::move(result); },
                 [&](const caf::error& failure) { FAIL(describe(failure)); });
    return answer;
  }

  /// The error that answers a request.
  template <class... Arguments>
  caf::error refusal_of(const caf::actor& whom, const Arguments&... arguments) {
    caf::error why;
    self->request(whom, patience, arguments...)
        .receive([] { FAIL("the request has succeeded"); },
                 [&](const caf::error& failure) { why = failure; });
    return why;
  }

  actor_config configuration;
  caf::actor_system system{configuration};
  std::optional<troupe::node> node;
  caf::scoped_actor self{system};
};

/// A job with an `actor_node` for each rank.
class actor_job : public std::deque<actor_node> {
public:
  explicit actor_job(int size, const node_options& options = {})
      : deque(static_cast<std::size_t>(size)) {
    std::barrier step{size};
    std::vector<std::span<const std::byte>> parts(this->size());
    std::vector<std::future<void>> joins;
    for (int rank = 0; actor_node & each : *this) {
      node_options own = options;
      own.job = {rank, size, [&, rank](std::span<const std::byte> mine, std::span<std::byte> all) {
                   parts.at(static_cast<std::size_t>(rank)) = mine;
                   step.arrive_and_wait();
                   for (auto out = all.begin(); const auto part : parts)
                     out = std::copy(part.begin(), part.end(), out);
                   step.arrive_and_wait();
                 }};
      joins.push_back(
          std::async(std::launch::async, [&each, own] { each.node.emplace(each.system, own); }));
      ++rank;
    }
    for (std::future<void>& each : joins)
      each.get();
  }

  /// Publishes an actor of rank `at`, and returns the handle that rank `to` gets for it.
  template <class Handle>
  Handle share(const Handle& actor, std::size_t at = 1, std::size_t to = 0) {
    const std::string name = "actor " + std::to_string(++shared_);
    (*this)[at]->publish(actor, name);
    return (*this)[to]->template lookup<Handle>(static_cast<int>(at), name, {patience});
  }

private:
  int shared_ = 0;
};

/// Holds an actor's thread inside a handler until it is opened.
class gate {
public:
  ~gate() { open(); }

  void open() {
    if (!std::exchange(opened_, true))
      promise_.set_value();
  }

  auto pass() const {
    return [opened = future_] { opened.wait(); };
  }

private:
  std::promise<void> promise_;
  std::shared_future<void> future_ = promise_.get_future().share();
  bool opened_ = false;
};

/// A key file of the test's own, and the settings that use it.
class cluster_key {
public:
  /// No two keys are alike, since a member goes on calling a port that another test may take.
  cluster_key() {
    folder_.write("key", "the key of " + folder_.path().string());
    std::filesystem::permissions(path(), std::filesystem::perms::owner_read);
  }

  std::string path() const { return folder_.path() / "key"; }

  setting_values client() const { return {{"key_file", path()}, {"drain_on_sigterm", "off"}}; }
  setting_values first(const std::string& at = "127.0.0.1:0") const { return with("listen", at); }
  setting_values joining(const actor_node& member) const { return with("join", member->address()); }

private:
  setting_values with(const std::string& name, const std::string& value) const {
    setting_values all = client();
    all[name] = value;
    return all;
  }

  scratch_folder folder_;
};

} // namespace troupe::test
