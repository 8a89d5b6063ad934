#include "actors/services/cluster/topic_table.hpp"

#include <troupe/actors.hpp>

#include "actors/services/remote/proxy.hpp"

namespace troupe::actors {

/// An inlet or an outlet.
class topic_table::port final : public forwarder {
public:
  port(caf::actor_config& config, std::weak_ptr<topic_table> table, std::string topic,
       bool is_outlet)
      : forwarder{config}, table_{std::move(table)}, topic_{std::move(topic)}, is_outlet_{
                                                                                   is_outlet} {}

  using caf::abstract_actor::enqueue;

  seam::enqueue_result enqueue(caf::mailbox_element_ptr element, seam::context* host) override {
    const std::shared_ptr<topic_table> table = table_.lock();
    if (element->mid.is_request())
      send_error(element->sender, element->mid,
                 to_caf_error({errc::invalid_argument, "a topic answers no requests; use send"}),
                 host);
    else if (table != nullptr && !seam::is_exit(*element))
      table->deliver(topic_, seam::content_of(*element), is_outlet_, host);
    return seam::enqueue_result(true);
  }

private:
  std::weak_ptr<topic_table> table_;
  std::string topic_;
  bool is_outlet_;
};

/// The sender of every message to one recipient. So its reference count is the number of unread
/// messages, and it gets the error when another node's queue refuses a message.
class topic_table::queue_gauge final : public forwarder {
public:
  using caf::abstract_actor::enqueue;
  using forwarder::forwarder;

  seam::enqueue_result enqueue(caf::mailbox_element_ptr element, seam::context* /*host*/) override {
    if (const auto& content = element->content();
        content.match_elements<caf::error>() && code_of(content.get_as<caf::error>(0)))
      was_refused = true;
    return seam::enqueue_result(true);
  }

  std::atomic<bool> was_refused = false;
  std::atomic<bool> is_overflowing = false;
};

void topic_table::add(const std::string& topic, recipients entry::*list,
                      const caf::strong_actor_ptr& actor, std::size_t queue) {
  const auto added = std::make_shared<recipient>(recipient{
      actor, make_forwarder<queue_gauge>(system_), queue,
      exit_watch{actor, [table = weak_from_this(), topic, ended = actor.get()](const caf::error&) {
                   if (const auto alive = table.lock())
                     alive->unsubscribe(topic, ended);
                 }}});
  std::shared_ptr<const entry> before;
  std::unique_lock lock{mutex_};
  if (is_closed_)
    return;
  std::shared_ptr<const entry>& known = topics_[topic];
  entry next = known != nullptr ? *known : entry{};
  std::erase_if(next.*list, [&](const auto& each) { return each->actor == actor; });
  (next.*list).push_back(added);
  if (next.inlet == nullptr && !next.subscribers.empty())
    next.inlet = make_forwarder<port>(system_, weak_from_this(), topic, false);
  before = std::exchange(known, std::make_shared<const entry>(std::move(next)));
  lock.unlock();
  if (has_ended(actor))
    unsubscribe(topic, actor.get());
}

void topic_table::subscribe(const std::string& topic, const caf::strong_actor_ptr& subscriber,
                            std::size_t queue) {
  add(topic, &entry::subscribers, subscriber, queue);
}

void topic_table::add_member(const std::string& topic, const caf::strong_actor_ptr& inlet) {
  add(topic, &entry::members, inlet, std::numeric_limits<std::size_t>::max());
}

void topic_table::unsubscribe(const std::string& topic,
                              const caf::actor_control_block* subscriber) {
  std::unique_lock lock{mutex_};
  const auto known = topics_.find(topic);
  if (known == topics_.end())
    return;
  const std::shared_ptr<const entry> before = known->second;
  entry next = *before;
  for (recipients* const list : {&next.subscribers, &next.members})
    std::erase_if(*list, [&](const auto& each) { return each->actor.get() == subscriber; });
  const caf::strong_actor_ptr unused =
      next.subscribers.empty() ? std::exchange(next.inlet, nullptr) : nullptr;
  if (next.subscribers.empty() && next.members.empty())
    topics_.erase(known);
  else
    known->second = std::make_shared<const entry>(std::move(next));
  lock.unlock();
  if (unused != nullptr)
    forwarder_of<port>(unused)->end();
}

void topic_table::unsubscribe_clients() {
  std::unique_lock lock{mutex_};
  const auto all = topics_;
  lock.unlock();
  for (const auto& [topic, its] : all)
    for (const std::shared_ptr<recipient>& each : its->subscribers)
      if (!seam::is_of(each->actor, system_.node()))
        unsubscribe(topic, each->actor.get());
}

std::map<std::string, caf::strong_actor_ptr> topic_table::inlets() {
  std::map<std::string, caf::strong_actor_ptr> all;
  const std::lock_guard lock{mutex_};
  for (const auto& [topic, each] : topics_)
    if (each->inlet != nullptr)
      all.emplace(topic, each->inlet);
  return all;
}

caf::strong_actor_ptr topic_table::inlet_of(const std::string& topic) {
  const std::lock_guard lock{mutex_};
  const auto known = topics_.find(topic);
  return known != topics_.end() ? known->second->inlet : nullptr;
}

caf::strong_actor_ptr topic_table::make_outlet(const std::string& topic) {
  return make_forwarder<port>(system_, weak_from_this(), topic, true);
}

void topic_table::deliver(const std::string& topic, const caf::message& content, bool to_members,
                          seam::context* host) {
  std::unique_lock lock{mutex_};
  const auto known = topics_.find(topic);
  if (known == topics_.end())
    return;
  const std::shared_ptr<const entry> all = known->second;
  lock.unlock();
  const auto give = [&](const recipient& to) {
    auto& gauge = *static_cast<queue_gauge*>(to.gauge->get());
    const auto send = [&](caf::message what) {
      caf::mailbox_element_ptr element = seam::make_element(std::move(what));
      element->sender = to.gauge;
      to.actor->get()->enqueue(std::move(element), host);
    };
    // Once full, it takes no more until it is half empty, so that the gaps are few.
    const bool is_full =
        to.gauge->strong_refs - 1 >= (gauge.is_overflowing ? to.queue / 2 + 1 : to.queue);
    if ((!gauge.is_overflowing.exchange(is_full) && is_full) || gauge.was_refused.exchange(false))
      send(caf::make_message(messages_missed{topic}));
    if (!is_full)
      send(content);
  };
  for (const std::shared_ptr<recipient>& each : all->subscribers)
    give(*each);
  if (to_members)
    for (const std::shared_ptr<recipient>& each : all->members)
      give(*each);
}

void topic_table::close() {
  std::map<std::string, std::shared_ptr<const entry>> dropped;
  const std::lock_guard lock{mutex_};
  is_closed_ = true;
  dropped.swap(topics_);
}

} // namespace troupe::actors
