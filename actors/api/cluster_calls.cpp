#include "actors/api/cluster_calls.hpp"

#include "actors/api/calls.hpp"
#include "actors/api/engine.hpp"
#include "actors/services/remote/actor_broker.hpp"

namespace troupe::detail {
namespace {

using actors::call;

class calls_of_session final : public actors::cluster_calls {
public:
  explicit calls_of_session(std::shared_ptr<engine> first) noexcept : first_{std::move(first)} {}

  owning_request<peer> connect(const std::string& addresses) override {
    return access::adopt<owning_request<peer>>(*actors::start_connect(*current(), addresses, {}));
  }

  void disconnect(peer server) override {
    const std::shared_ptr<engine> runner = current();
    if (runner->post_to<actors::actor_broker>(actors::end_visit{server}))
      runner->progress().nudge();
  }

  owning_request<caf::actor> find_placement(peer member) override {
    return access::adopt<owning_request<caf::actor>>(*actors::start_handle_call(
        *current(),
        std::make_shared<call>(call{call::type::lookup,
                                    "asking a member for its singletons and entities",
                                    member,
                                    {actors::name_message_kind::seek_placement, 0}}),
        want<caf::actor>(*first_), {}));
  }

  owning_request<caf::actor> lookup(std::optional<peer> server,
                                    const actors::followed& what) override {
    wanted_handle wanted = want<caf::actor>(*first_);
    wanted.interface = what.interface.value_or(wanted.interface);
    return access::adopt<owning_request<caf::actor>>(
        *post_lookup(*current(), server ? std::optional<destination>{*server} : std::nullopt,
                     what.name, std::move(wanted), {}));
  }

  std::optional<peer> home_of(const caf::strong_actor_ptr& actor) override {
    const actors::proxy* const remote = actors::proxy::of(actor, current()->known());
    return remote != nullptr && remote->to.home == remote->to.through
               ? std::optional{remote->to.home}
               : std::nullopt;
  }

private:
  std::shared_ptr<engine> current() const { return first_->current(); }

  std::shared_ptr<engine> first_;
};

} // namespace

std::shared_ptr<actors::cluster_calls> make_cluster_calls(std::shared_ptr<engine> first) {
  return std::make_shared<calls_of_session>(std::move(first));
}

} // namespace troupe::detail
