#pragma once

#include <functional>
#include <memory>
#include <utility>

#include <caf/abstract_actor.hpp>
#include <caf/attachable.hpp>

#include "actors/runtime/caf_seam.hpp"

namespace troupe::actors {

/// Calls a function when an actor ends, on whichever thread that is, unless it is destroyed first.
/// It does not keep the actor alive.
class exit_watch {
public:
  exit_watch() noexcept = default;

  exit_watch(const caf::strong_actor_ptr& actor, std::function<void(const caf::error&)> report)
      : actor_{actor.get()} {
    auto made = std::make_unique<hook>(std::move(report));
    hook_ = made.get();
    actor->get()->attach(std::move(made));
  }

  exit_watch(exit_watch&& other) noexcept = default;

  exit_watch& operator=(exit_watch&& other) noexcept {
    actor_.swap(other.actor_);
    std::swap(hook_, other.hook_);
    return *this;
  }

  ~exit_watch() {
    if (const caf::strong_actor_ptr alive = actor())
      alive->get()->detach({token_type, hook_});
  }

  /// Null once the actor has been destroyed.
  caf::strong_actor_ptr actor() const noexcept { return actor_.lock(); }

private:
  static constexpr std::size_t token_type = 0x74726f75; // Clear of CAF's own.

  class hook final : public caf::attachable {
  public:
    explicit hook(std::function<void(const caf::error&)> report) : report_{std::move(report)} {}

    void actor_exited(const caf::error& reason, seam::context* /*host*/) override {
      report_(reason);
    }

    bool matches(const token& what) override {
      return what.subtype == token_type && what.ptr == this;
    }

  private:
    std::function<void(const caf::error&)> report_;
  };

  caf::weak_actor_ptr actor_;
  const hook* hook_ = nullptr; ///< Only compared, since the actor owns it.
};

} // namespace troupe::actors
