// All that differs between CAF 0.17 and CAF 1, and all use of CAF's scheduler, is here, in
// caf_codec.hpp and in <troupe/caf_seam.hpp>.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include <caf/actor_proxy.hpp>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/system_messages.hpp>
#include <caf/typed_actor.hpp>
#include <caf/typed_event_based_actor.hpp>
#include <troupe/caf_seam.hpp>

#include "actors/runtime/envelope.hpp"

namespace troupe::actors::seam {

/// Part of a delivered message. Its destruction tells a counter that the message has been read.
class receipt {
public:
  struct counter {
    virtual ~counter() = default;
    virtual void add(std::uint64_t cost) noexcept = 0;
  };

  receipt() noexcept = default;
  receipt(std::shared_ptr<counter> to, std::uint64_t cost) noexcept
      : to_{std::move(to)}, cost_{cost} {}
  receipt(receipt&&) noexcept = default;

  /// CAF 1 requires a copy constructor. A copy reports nothing.
  receipt(const receipt& /*other*/) noexcept {}

  receipt& operator=(const receipt&) = delete;

  ~receipt() {
    if (to_ != nullptr)
      to_->add(cost_);
  }

private:
  std::shared_ptr<counter> to_;
  std::uint64_t cost_ = 0;
};

} // namespace troupe::actors::seam

#ifdef CAF_VERSION_MAJOR
CAF_BEGIN_TYPE_ID_BLOCK(troupe_engine, 0x3f00)
CAF_ADD_TYPE_ID(troupe_engine, (troupe::actors::envelope))
CAF_ADD_TYPE_ID(troupe_engine, (troupe::actors::seam::receipt))
CAF_END_TYPE_ID_BLOCK(troupe_engine)
#endif

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::actors::envelope)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::actors::seam::receipt)

namespace troupe::actors::seam {

using context = detail::caf_context;
using enqueue_result = detail::caf_enqueue_result;

/// An actor that is ready to run. It must be run or passed on exactly once.
class task {
public:
  explicit task(caf::resumable* ready) noexcept : ready_{ready} {}

  /// Handles up to `most` messages, with `host` as the context of what it sends. If more are left,
  /// it goes to `next`.
  void run(context& host, std::size_t most, context& next) const;

  /// Has a worker, or an `executor`, run it before long.
  void pass_to(context& runner) const;

  /// Has the system's own scheduler run it.
  void hand_back(caf::actor_system& system) const;

  /// Only for comparing.
  const void* identity() const noexcept { return ready_; }

  /// Null if the task is not an `Actor`.
  template <class Actor>
  Actor* as() const noexcept {
    return dynamic_cast<Actor*>(ready_);
  }

private:
  caf::resumable* ready_;
};

/// Something that CAF asks to run actors.
class executor : public context {
public:
  explicit executor(caf::actor_system& system);

protected:
  virtual void run_later(task ready) = 0;

private:
#ifdef CAF_VERSION_MAJOR
  void schedule(caf::resumable* ready) final {
    run_later(task{ready});
  }
  void delay(caf::resumable* ready) final {
    run_later(task{ready});
  }
  void start() final {}
  void stop() final {}
#else
  void exec_later(caf::resumable* ready) final {
    run_later(task{ready});
  }
#endif
};

/// Makes this thread count as one of the scheduler's, for the system's hooks and for Troupe.
class lent_thread {
public:
  explicit lent_thread(caf::actor_system& system);
  lent_thread(const lent_thread&) = delete;
  lent_thread& operator=(const lent_thread&) = delete;
  ~lent_thread();

private:
  caf::actor_system& system_;
};

/// With one worker, a program may rely on its actors never running side by side.
bool has_several_workers(caf::actor_system& system);

#ifdef CAF_VERSION_MAJOR

using handle = caf::typed_actor<caf::result<void>(envelope)>;
class proxy_base : public caf::actor_proxy {
public:
  using actor_proxy::actor_proxy;

private:
  const char* name() const final { return "troupe.proxy"; }
  void force_close_mailbox() final {}
};

inline bool is_exit(const caf::mailbox_element& element) noexcept {
  return element.payload.match_elements<caf::exit_msg>();
}

inline caf::message content_of(const caf::mailbox_element& element) {
  return element.payload;
}

inline bool has_stages(const caf::mailbox_element& /*element*/) noexcept {
  return false;
}
#else
using handle = caf::typed_actor<caf::reacts_to<envelope>>;

using proxy_base = caf::actor_proxy;

inline bool is_exit(const caf::mailbox_element& element) noexcept {
  return element.content().type_token() == caf::make_type_token<caf::exit_msg>();
}

inline caf::message content_of(const caf::mailbox_element& element) {
  return element.copy_content_to_message();
}

/// Whether its answer goes on to further actors, and not back to its sender.
inline bool has_stages(const caf::mailbox_element& element) noexcept {
  return !element.stages.empty();
}
#endif

using pinned_base = detail::pinned<handle::base, context*>;

/// CAF gives a thread that spawns a share in the system's logger. With 0.17, another thread then
/// cannot end the system. With 1.x, an exit handler that ends it releases the share twice. This
/// guard drops a share that was taken in its scope.
class logger_returned {
public:
  logger_returned() noexcept;
  logger_returned(const logger_returned&) = delete;
  logger_returned& operator=(const logger_returned&) = delete;
  ~logger_returned();

private:
  const void* before_;
};

/// Whether `actor` lives on `node`. A system's own actors share the very data of its id.
inline bool is_of(const caf::strong_actor_ptr& actor, const caf::node_id& node) noexcept {
  return actor != nullptr &&
         (actor->node().operator->() == node.operator->() || actor->node() == node);
}

/// An anonymous message.
caf::mailbox_element_ptr make_element(caf::message content,
                                      caf::message_id id = caf::make_message_id());

/// Puts an anonymous message in an actor's mailbox.
inline void enqueue(caf::abstract_actor& to, caf::message_id id, caf::message content,
                    context* host = nullptr) {
  to.enqueue(make_element(std::move(content), id), host);
}

/// Registers Troupe's types, gives the system a node id, and marks the scheduler's threads as ones
/// that must not block.
void prepare(caf::actor_system_config& config);

/// Adds the option `troupe.<name>`, which takes text or any of CAF's values.
void add_option(caf::actor_system_config& config, const std::string& name, const std::string& help);

/// Whether `add_option` has added `troupe.<name>`.
bool has_option(const caf::actor_system_config& config, std::string_view name);

/// The `troupe.*` options that have been given, as text.
std::map<std::string, std::string> given_options(const caf::actor_system_config& config);

/// Sets up a system that only hosts lanes, and so needs next to no scheduler.
void make_minimal(caf::actor_system_config& config);

} // namespace troupe::actors::seam
