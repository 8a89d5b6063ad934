#include "protocols/unexpected_table.hpp"

#include <algorithm>
#include <bit>
#include <new>

#include "protocols/copy.hpp"

namespace troupe::protocols {

unexpected_table::~unexpected_table() {
  const auto free_from = [](unexpected* message) {
    while (message != nullptr)
      ::operator delete(std::exchange(message, message_chain::after(*message)));
  };
  free_from(all_.front());
  std::ranges::for_each(free_lists_, free_from);
}

std::size_t unexpected_table::size_class(std::size_t body_bytes) noexcept {
  static_assert(sizeof(unexpected) + max_packet_bytes <= smallest_record << (record_sizes - 1));
  return std::bit_width((sizeof(unexpected) + body_bytes - 1) / smallest_record);
}

unexpected& unexpected_table::add(const match_key& key, item_kind kind,
                                  std::span<const std::byte> body) {
  const std::size_t size = size_class(body.size());
  unexpected* message = free_lists_[size];
  if (message != nullptr) {
    free_lists_[size] = message_chain::after(*message);
    free_bytes_ -= smallest_record << size;
  } else {
    message = new (::operator new(smallest_record << size)) unexpected;
  }
  message->key = key;
  message->body_bytes = static_cast<std::uint32_t>(body.size());
  message->kind = kind;
  message->is_claimed = false;
  copy_bytes(reinterpret_cast<std::byte*>(message + 1), body.data(), body.size());
  all_.push_back(*message);
  for (index& each : indexes_)
    each.chains.obtain(each.pattern.view(key)).push_back(*message, each.hook);
  return *message;
}

unexpected_table::index* unexpected_table::index_for(match_pattern pattern) {
  const auto found = std::ranges::find(indexes_, pattern, &index::pattern);
  if (found != indexes_.end())
    return &*found;
  if (pattern.mask != whole_tag && pattern.mask != 0) {
    if (masks_ == indexed_masks)
      return nullptr;
    ++masks_;
  }
  index& added = indexes_.emplace_back(index{pattern, {indexes_.size() + 1}});
  for (auto* message = all_.front(); message != nullptr; message = message_chain::after(*message))
    added.chains.obtain(pattern.view(message->key)).push_back(*message, added.hook);
  return &added;
}

unexpected* unexpected_table::find(const queued& receive) {
  unexpected* message = all_.front();
  if (message == nullptr || accepts(receive, message->key))
    return message;
  if (index* const indexed = linear_ ? nullptr : index_for(match_pattern::of(receive)))
    return indexed->chains.front(key_of(receive));
  while (message != nullptr && !accepts(receive, message->key))
    message = message_chain::after(*message);
  return message;
}

bool unexpected_table::has_any_from(link_id link) const noexcept {
  unexpected* each = all_.front();
  while (each != nullptr && each->key.link != link)
    each = message_chain::after(*each);
  return each != nullptr;
}

std::vector<unexpected*> unexpected_table::all() const {
  std::vector<unexpected*> found;
  for (unexpected* each = all_.front(); each != nullptr; each = message_chain::after(*each))
    found.push_back(each);
  return found;
}

std::vector<unexpected*> unexpected_table::all_of(std::uint64_t context) const {
  std::vector<unexpected*> found = all();
  std::erase_if(found, [&](const unexpected* each) { return each->key.context != context; });
  return found;
}

void unexpected_table::remove(unexpected& message) noexcept {
  all_.erase(message);
  for (index& each : indexes_)
    each.chains.update(each.pattern.view(message.key),
                       [&](message_chain& chain) { chain.erase(message, each.hook); });
  const std::size_t size = size_class(message.body_bytes);
  if (free_bytes_ >= most_free_bytes) {
    ::operator delete(&message);
    return;
  }
  message.hooks[0].next = std::exchange(free_lists_[size], &message);
  free_bytes_ += smallest_record << size;
}

} // namespace troupe::protocols
