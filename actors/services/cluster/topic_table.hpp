#pragma once

#include <map>
#include <mutex>

#include "actors/services/cluster/forwarder.hpp"
#include "actors/services/remote/exit_watch.hpp"

namespace troupe::actors {

/// Who gets the messages of each topic from this node. Any thread may use it.
///
/// A topic's subscribers here stand behind one inlet, which other nodes are given. So a message
/// crosses once to each node, and a publisher's messages stay in order since its own thread fans
/// them out.
class topic_table : public std::enable_shared_from_this<topic_table> {
public:
  explicit topic_table(caf::actor_system& system) noexcept : system_{system} {}

  /// A `subscriber` is an actor here, or the inlet of a client.
  void subscribe(const std::string& topic, const caf::strong_actor_ptr& subscriber,
                 std::size_t queue);
  void unsubscribe(const std::string& topic, const caf::actor_control_block* subscriber);
  void unsubscribe_clients();

  /// Adds the inlet of another member, until that ends.
  void add_member(const std::string& topic, const caf::strong_actor_ptr& inlet);

  /// By topic. An inlet ends when its last subscriber has gone.
  std::map<std::string, caf::strong_actor_ptr> inlets();
  caf::strong_actor_ptr inlet_of(const std::string& topic);

  /// The handle that takes what is published here.
  caf::strong_actor_ptr make_outlet(const std::string& topic);

  void close();

private:
  class port;
  class queue_gauge;

  struct recipient {
    caf::strong_actor_ptr actor;
    caf::strong_actor_ptr gauge;
    std::size_t queue;
    exit_watch watch;
  };

  using recipients = std::vector<std::shared_ptr<recipient>>;

  /// It is replaced whole, so that a publisher needs the lock only to find it.
  struct entry {
    caf::strong_actor_ptr inlet;
    recipients subscribers;
    recipients members;
  };

  void add(const std::string& topic, recipients entry::*list, const caf::strong_actor_ptr& actor,
           std::size_t queue);
  void deliver(const std::string& topic, const caf::message& content, bool to_members,
               seam::context* host);

  caf::actor_system& system_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const entry>> topics_;
  bool is_closed_ = false;
};

} // namespace troupe::actors
