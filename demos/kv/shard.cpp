#include <algorithm>
#include <vector>

#include "kv.hpp"

namespace kv {
namespace {

/// Keeps the copies of one shard equal in the stores of all members.
class replicas {
public:
  replicas(caf::blocking_actor& self, const troupe::node& node, troupe::activation own)
      : self_{self}, node_{node}, own_{std::move(own)} {}

  /// Answers the present request with the message from `work`. After a failure the copies may
  /// differ.
  template <class Work>
  void answer(Work work) {
    caf::response_promise promise = self_.make_response_promise();
    try {
      if (const std::uint64_t view = node_.state().view; std::exchange(equal_in_, view) != view)
        make_equal();
      promise.deliver(work());
    } catch (const troupe::error& failure) {
      equal_in_ = 0;
      promise.deliver(caf::make_error(caf::sec::runtime_error, std::string{failure.what()}));
    }
  }

  caf::message read(const std::string& key) {
    const auto [found, value] =
        ask<bool, std::string>(self_, stores_.at(0), caf::get_atom_v, own_.key, key);
    return caf::make_message(found, value);
  }

  caf::message write(const std::string& id, const std::string& key, bool keeps,
                     const std::string& value) {
    const std::int64_t time = now();
    bool is_latest = true;
    bool existed = false;
    for (const caf::actor& each : stores_) {
      std::tie(is_latest, existed) = ask<bool, bool>(self_, each, caf::put_atom_v, own_.key,
                                                     own_.view, time, id, key, keeps, value);
      require(is_latest);
    }
    return caf::make_message(existed);
  }

  caf::message describe() const {
    return caf::make_message("shard " + own_.key + ":" + addresses_);
  }

private:
  using snapshot = std::tuple<std::uint64_t, std::int64_t, troupe::buffer, troupe::buffer>;

  static std::int64_t now() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

  static void require(bool is_latest) {
    if (!is_latest)
      throw troupe::error{troupe::errc::no_quorum, "the shard runs elsewhere by now"};
  }

  /// Gives every member the newest copy that any has. This member's store comes first, and
  /// serves the reads.
  void make_equal() {
    std::vector<troupe::member> members = node_.members();
    std::ranges::stable_sort(members, {},
                             [id = node_.id()](const auto& each) { return each.id != id; });
    require(!members.empty());
    stores_.clear();
    addresses_.clear();
    snapshot newest;
    for (const troupe::member& each : members) {
      stores_.push_back(store_of(node_, each.id));
      addresses_ += " " + each.address;
      const snapshot its = ask<std::uint64_t, std::int64_t, troupe::buffer, troupe::buffer>(
          self_, stores_.back(), caf::get_atom_v, own_.key, own_.view);
      if (std::tie(get<0>(its), get<1>(its)) > std::tie(get<0>(newest), get<1>(newest)))
        newest = its;
    }
    for (const std::int64_t time = now(); const caf::actor& each : stores_)
      require(get<0>(ask<bool>(self_, each, caf::update_atom_v, own_.key, own_.view, time,
                               get<2>(newest), get<3>(newest))));
  }

  caf::blocking_actor& self_;
  const troupe::node& node_;
  troupe::activation own_;
  std::uint64_t equal_in_ = 0; ///< The view whose members all have the same copy.
  std::vector<caf::actor> stores_;
  std::string addresses_;
};

} // namespace

void shard(caf::blocking_actor* self, const troupe::node* node, const troupe::activation& own) {
  replicas all{*self, *node, own};
  bool runs = true;
  self->receive_while(runs)(
      [&](caf::get_atom, const std::string& key) { all.answer([&] { return all.read(key); }); },
      [&](caf::put_atom, const std::string& id, const std::string& key, const std::string& value) {
        all.answer([&] { return all.write(id, key, true, value); });
      },
      [&](caf::delete_atom, const std::string& id, const std::string& key) {
        all.answer([&] { return all.write(id, key, false, {}); });
      },
      [&](caf::get_atom) { all.answer([&] { return all.describe(); }); },
      [&](const caf::exit_msg& /*move*/) { runs = false; });
}

} // namespace kv
