#include <cstring>
#include <map>

#include "kv.hpp"

namespace kv {
namespace {

using entries = std::map<std::string, std::string>;

struct shard_copy {
  std::uint64_t fence = 0; ///< The view of the latest shard that has read this copy.
  std::pair<std::uint64_t, std::int64_t> version; ///< The last writer's view and clock.
  entries values;
  entries done; ///< The results of the latest writes, by their ids, which sort by time.
};

/// Each key and each value follows its length.
troupe::buffer packed(const entries& all) {
  std::string bytes;
  for (const auto& [key, value] : all) {
    for (const std::string* text : {&key, &value}) {
      const std::size_t length = text->size();
      bytes.append(reinterpret_cast<const char*>(&length), sizeof length).append(*text);
    }
  }
  return troupe::buffer{std::move(bytes)};
}

entries unpacked(const troupe::buffer& bytes) {
  std::size_t offset = 0;
  const auto next = [&] {
    std::size_t length = 0;
    std::memcpy(&length, bytes.slice(offset, sizeof length).data(), sizeof length);
    const troupe::buffer text = bytes.slice(offset + sizeof length, length);
    offset += sizeof length + length;
    return std::string{reinterpret_cast<const char*>(text.data()), length};
  };
  entries all;
  while (offset < bytes.size()) {
    std::string key = next();
    all.emplace(std::move(key), next());
  }
  return all;
}

/// Returns whether the key was there.
bool write(shard_copy& copy, const std::string& id, const std::string& key, bool keeps,
           const std::string& value) {
  constexpr std::size_t remembered = 10'000;
  if (const auto known = copy.done.find(id); known != copy.done.end())
    return !known->second.empty();
  const bool existed =
      keeps ? !copy.values.insert_or_assign(key, value).second : copy.values.erase(key) != 0;
  copy.done[id] = existed ? "existed" : "";
  if (copy.done.size() > remembered)
    copy.done.erase(copy.done.begin());
  return existed;
}

} // namespace

void store(caf::blocking_actor* self, const troupe::node* node) {
  std::map<std::string, shard_copy> copies;
  bool runs = true;
  self->receive_while(runs)(
      [&](caf::get_atom, const std::string& shard, const std::string& key) {
        const entries& all = copies[shard].values;
        return caf::make_message(all.contains(key), all.contains(key) ? all.at(key) : "");
      },
      [&](caf::get_atom, const std::string& shard, std::uint64_t view) {
        shard_copy& copy = copies[shard];
        copy.fence = std::max(copy.fence, view);
        return caf::make_message(copy.version.first, copy.version.second, packed(copy.values),
                                 packed(copy.done));
      },
      // The answers to `update` and `put` start with whether the writer has passed the fence.
      [&](caf::update_atom, const std::string& shard, std::uint64_t view, std::int64_t time,
          const troupe::buffer& values, const troupe::buffer& done) {
        shard_copy& copy = copies[shard];
        if (std::pair{view, time} > copy.version)
          copy = {copy.fence, {view, time}, unpacked(values), unpacked(done)};
        return view >= copy.fence;
      },
      [&](caf::put_atom, const std::string& shard, std::uint64_t view, std::int64_t time,
          const std::string& id, const std::string& key, bool keeps, const std::string& value) {
        shard_copy& copy = copies[shard];
        if (view < copy.fence)
          return caf::make_message(false, false);
        copy.version = {view, time};
        return caf::make_message(true, write(copy, id, key, keeps, value));
      },
      [&](const caf::exit_msg& /*drain*/) { runs = false; });

  // A member that has only just joined may lack a copy, and be the last to stay.
  for (const troupe::member& each : node->members()) {
    try {
      for (const auto& [shard, copy] : copies)
        if (each.id != node->id())
          ask<bool>(*self, store_of(*node, each.id), caf::update_atom_v, shard, copy.version.first,
                    copy.version.second, packed(copy.values), packed(copy.done));
    } catch (const troupe::error&) {
      continue; // That member is leaving too.
    }
  }
}

} // namespace kv
