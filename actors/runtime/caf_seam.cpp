#include "actors/runtime/caf_seam.hpp"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <mutex>
#include <string_view>

#include <caf/config_option.hpp>
#include <caf/logger.hpp>
#include <caf/settings.hpp>
#include <caf/thread_hook.hpp>
#include <sodium.h>
#include <troupe/actors.hpp>

#include "actors/runtime/blocking.hpp"

#ifdef CAF_VERSION_MAJOR
#include <caf/detail/actor_system_access.hpp>
#include <caf/init_global_meta_objects.hpp>
#include <caf/thread_owner.hpp>
#else
#include <caf/scheduler/abstract_coordinator.hpp>
#endif

namespace troupe::actors::seam {
namespace {

caf::node_id fresh_node_id() {
  std::array<std::uint8_t, 20> host{};
  ::randombytes_buf(host.data(), host.size());
  return caf::make_node_id(static_cast<std::uint32_t>(::getpid()), host);
}

void mark_thread(bool is_worker) noexcept {
  on_scheduler = is_worker;
  reasons_not_to_block += is_worker ? 1 : 0;
}

/// Sets a system's node id, before any actor has copied it. caf::io may replace the id.
class system_hook final : public caf::thread_hook {
  void thread_terminates() override {}

#ifdef CAF_VERSION_MAJOR
  void init(caf::actor_system& system) override {
    caf::detail::actor_system_access{system}.node(fresh_node_id());
  }

  void thread_started(caf::thread_owner owner) override {
    mark_thread(owner == caf::thread_owner::scheduler);
  }
#else
  /// The field is private, but not constant.
  void init(caf::actor_system& system) override {
    const_cast<caf::node_id&>(system.node()) = fresh_node_id();
  }

  /// The hook is not told whose thread this is, but the scheduler has just named its workers.
  void thread_started() override {
    std::array<char, 16> name{};
    ::pthread_getname_np(::pthread_self(), name.data(), name.size());
    mark_thread(std::string_view{name.data()} == "caf.multiplexer");
  }
#endif
};

/// The set of options is protected, but a derived class may name the member.
struct config_access : caf::actor_system_config {
  static constexpr auto options() { return &config_access::custom_options_; }
};

} // namespace

logger_returned::logger_returned() noexcept : before_{caf::logger::current_logger()} {}

logger_returned::~logger_returned() {
  if (caf::logger::current_logger() == before_)
    return;
#ifdef CAF_VERSION_MAJOR
  caf::logger::current_logger(nullptr);
#else
  caf::logger::set_current_actor_system(nullptr);
#endif
}

lent_thread::~lent_thread() {
  system_.thread_terminates();
}

void task::run(context& host, std::size_t most, context& next) const {
  if (ready_->resume(&host, most) == caf::resumable::resume_later)
    pass_to(next);
  else
    intrusive_ptr_release(ready_);
}

bool has_option(const caf::actor_system_config& config, std::string_view name) {
  return (config.*config_access::options()).qualified_name_lookup("troupe." + std::string{name}) !=
         nullptr;
}

std::map<std::string, std::string> given_options(const caf::actor_system_config& config) {
  std::map<std::string, std::string> given;
  for (const auto& [name, value] : caf::get_or(caf::content(config), "troupe", caf::settings{})) {
    const auto* const text = caf::get_if<std::string>(&value);
    given.emplace(name, text != nullptr ? *text : caf::to_string(value));
  }
  return given;
}

#ifdef CAF_VERSION_MAJOR

caf::mailbox_element_ptr make_element(caf::message content, caf::message_id id) {
  return caf::make_mailbox_element(nullptr, id, std::move(content));
}

executor::executor(caf::actor_system& /*system*/) {}

lent_thread::lent_thread(caf::actor_system& system) : system_{system} {
  system.thread_started(caf::thread_owner::scheduler);
}

bool has_several_workers(caf::actor_system& system) {
  return caf::get_or(system.config(), "caf.scheduler.max-threads", std::size_t{2}) > 1;
}

void task::pass_to(context& runner) const {
  runner.delay(ready_);
}

void task::hand_back(caf::actor_system& system) const {
  system.scheduler().schedule(ready_);
}

void prepare(caf::actor_system_config& config) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    caf::core::init_global_meta_objects();
    caf::init_global_meta_objects<caf::id_block::troupe_messages>();
    caf::init_global_meta_objects<caf::id_block::troupe_engine>();
  });
  config.add_thread_hook<system_hook>();
}

void add_option(caf::actor_system_config& config, const std::string& name,
                const std::string& help) {
  config.custom_options().add<std::string>("troupe", name, help);
}

void make_minimal(caf::actor_system_config& config) {
  config.set("caf.scheduler.policy", "sharing").set("caf.scheduler.max-threads", 1);
}

#else

constexpr caf::atom_value category = caf::atom("troupe");

caf::mailbox_element_ptr make_element(caf::message content, caf::message_id id) {
  return caf::make_mailbox_element(nullptr, id, {}, std::move(content));
}

executor::executor(caf::actor_system& system) : context{&system} {}

lent_thread::lent_thread(caf::actor_system& system) : system_{system} {
  system.thread_started();
  mark_thread(true);
}

bool has_several_workers(caf::actor_system& system) {
  return system.scheduler().num_workers() > 1;
}

void task::pass_to(context& runner) const {
  runner.exec_later(ready_);
}

void task::hand_back(caf::actor_system& system) const {
  system.scheduler().enqueue(ready_);
}

void prepare(caf::actor_system_config& config) {
  config.add_error_category(category,
                            [](std::uint8_t code, caf::atom_value, const caf::message& context) {
                              return describe(caf::error{code, category, context});
                            });
  config.add_message_type<buffer>("troupe::buffer");
  // add_message_type would also add vector<peer>, which CAF reads into an uninitialised value.
  config.type_names_by_rtti.emplace(typeid(peer), "troupe::peer");
  config.value_factories_by_name.emplace("troupe::peer", &caf::make_type_erased_value<peer>);
  config.add_message_type<member_joined>("troupe::member_joined");
  config.add_message_type<member_lost>("troupe::member_lost");
  config.add_message_type<cluster_state>("troupe::cluster_state");
  config.add_message_type<subscribed>("troupe::subscribed");
  config.add_message_type<messages_missed>("troupe::messages_missed");
  config.add_message_type<region_key>("troupe::region_key");
  config.add_message_type<block>("troupe::block");
  config.add_thread_hook<system_hook>();
}

void add_option(caf::actor_system_config& config, const std::string& name,
                const std::string& help) {
  // An option of type string would refuse the number in `credit = 65536`.
  static const caf::config_option::meta_state any_value = [] {
    auto meta = *caf::detail::option_meta_state_instance<std::string>();
    meta.check = [](const caf::config_value& /*value*/) { return caf::error{}; };
    return meta;
  }();
  (config.*config_access::options()).add(caf::config_option{"troupe", name, help, &any_value});
}

void make_minimal(caf::actor_system_config& config) {
  config.set("scheduler.policy", caf::atom("sharing")).set("scheduler.max-threads", 1);
}

#endif

} // namespace troupe::actors::seam

namespace troupe {

caf::error detail::to_caf_error(const error& error) {
  const auto code = static_cast<std::uint8_t>(error.code().value());
  auto sentence = caf::make_message(std::string{error.what()});
#ifdef CAF_VERSION_MAJOR
  return caf::error{errc{code}, std::move(sentence)};
#else
  return caf::error{code, actors::seam::category, std::move(sentence)};
#endif
}

std::optional<errc> code_of(const caf::error& error) {
#ifdef CAF_VERSION_MAJOR
  constexpr auto ours = caf::type_id_v<errc>;
#else
  constexpr auto ours = actors::seam::category;
#endif
  return error && error.category() == ours ? std::optional{errc{error.code()}} : std::nullopt;
}

} // namespace troupe
