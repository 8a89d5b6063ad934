// All that differs between CAF 0.17 and CAF 1.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/typed_actor.hpp>
#include <caf/typed_event_based_actor.hpp>

#include "actors/envelope.hpp"

// CAF 1.1.0 gives CAF_VERSION a value below that of 0.17.
#ifdef CAF_VERSION_MAJOR
#include <caf/scheduler.hpp>
#include <troupe/error.hpp>

// High enough to be clear of applications' own blocks.
CAF_BEGIN_TYPE_ID_BLOCK(troupe_engine, 0x3f00)
CAF_ADD_TYPE_ID(troupe_engine, (troupe::actors::envelope))
CAF_ADD_TYPE_ID(troupe_engine, (troupe::errc))
CAF_END_TYPE_ID_BLOCK(troupe_engine)
#else
#include <caf/execution_unit.hpp>
#endif

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(troupe::actors::envelope)

namespace troupe::actors::seam {

#ifdef CAF_VERSION_MAJOR
using context = caf::scheduler;
using enqueue_result = bool;
using handle = caf::typed_actor<caf::result<void>(envelope)>;

/// Something that CAF asks to run actors.
class executor : public context {
public:
  explicit executor(caf::actor_system& /*system*/) {}

protected:
  virtual void run_later(caf::resumable* job) = 0;

private:
  void schedule(caf::resumable* job) final { run_later(job); }
  void delay(caf::resumable* job) final { run_later(job); }
  void start() final {}
  void stop() final {}
};
#else
using context = caf::execution_unit;
using enqueue_result = void;
using handle = caf::typed_actor<caf::reacts_to<envelope>>;

/// Something that CAF asks to run actors.
class executor : public context {
public:
  explicit executor(caf::actor_system& system) : context{&system} {}

protected:
  virtual void run_later(caf::resumable* job) = 0;

private:
  void exec_later(caf::resumable* job) final { run_later(job); }
};
#endif

/// CAF 0.17 gives a thread that spawns a share in the system's logger, and the system cannot end
/// until that thread has. A thread that had none before this has none after it.
class logger_returned {
public:
  logger_returned() noexcept;
  logger_returned(const logger_returned&) = delete;
  logger_returned& operator=(const logger_returned&) = delete;
  ~logger_returned();

private:
  [[maybe_unused]] bool had_one_;
};

/// Puts an anonymous message in an actor's mailbox.
void enqueue(caf::abstract_actor& to, caf::message_id id, caf::message content);

/// Has the system's own scheduler run `job`.
void hand_back(caf::actor_system& system, caf::resumable* job);

/// Registers Troupe's types, and marks the scheduler's threads as ones that must not block.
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
