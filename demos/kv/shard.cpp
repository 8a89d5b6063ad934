// One copy of a shard.

#include <cstring>
#include <map>

#include "kv.hpp"

namespace kv {
namespace {

using entries = std::map<std::string, std::string>;

/// Each key and each value follows its length.
troupe::buffer snapshot_of(const entries& all) {
  std::string bytes;
  for (const auto& [key, value] : all) {
    for (const std::string* text : {&key, &value}) {
      const std::size_t length = text->size();
      bytes.append(reinterpret_cast<const char*>(&length), sizeof length).append(*text);
    }
  }
  return troupe::buffer{std::move(bytes)};
}

entries entries_in(const troupe::buffer& snapshot) {
  std::size_t offset = 0;
  const auto next = [&] {
    std::size_t length = 0;
    std::memcpy(&length, snapshot.slice(offset, sizeof length).data(), sizeof length);
    const troupe::buffer text = snapshot.slice(offset + sizeof length, length);
    offset += sizeof length + length;
    return std::string{reinterpret_cast<const char*>(text.data()), length};
  };
  entries all;
  while (offset < snapshot.size()) {
    std::string key = next();
    all.emplace(std::move(key), next());
  }
  return all;
}

struct shard_state {
  entries all;
  std::int64_t version = 0; ///< Counts writes. A copy that has not been filled yet has 0.
  caf::actor backup;
};

} // namespace

caf::behavior shard(caf::event_based_actor* self) {
  const auto own = std::make_shared<shard_state>();
  const auto answer_after_backup = [=](bool existed, const auto&... write) {
    ++own->version;
    caf::response_promise promise = self->make_response_promise();
    if (own->backup)
      self->request(own->backup, patience, write...)
          .then([=](bool /*existed*/) mutable { promise.deliver(existed); },
                [=](const caf::error& failure) mutable { promise.deliver(failure); });
    else
      promise.deliver(existed);
  };
  return {
      [=](caf::get_atom, const std::string& key) {
        const auto found = own->all.find(key);
        return caf::make_message(found != own->all.end(),
                                 found != own->all.end() ? found->second : std::string{});
      },
      [=](caf::put_atom, const std::string& key, const std::string& value) {
        answer_after_backup(!own->all.insert_or_assign(key, value).second, caf::put_atom_v, key,
                            value);
        return caf::delegated<bool>{};
      },
      [=](caf::delete_atom, const std::string& key) {
        answer_after_backup(own->all.erase(key) != 0, caf::delete_atom_v, key);
        return caf::delegated<bool>{};
      },
      // From the supervisor: how far it has come, and which copy is to follow it.
      [=](caf::get_atom) { return own->version; },
      [=](caf::join_atom) {
        own->backup = nullptr;
        return true;
      },
      [=](caf::join_atom, const caf::actor& backup) {
        own->backup = backup;
        return self->delegate(backup, caf::update_atom_v, snapshot_of(own->all), ++own->version);
      },
      [=](caf::update_atom, const troupe::buffer& snapshot, std::int64_t version) {
        *own = {entries_in(snapshot), version, nullptr};
        return true;
      },
  };
}

} // namespace kv
