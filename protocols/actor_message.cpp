#include "protocols/actor_message.hpp"

#include "protocols/wire.hpp"

namespace troupe::protocols {
namespace {

struct entry_header {
  std::uint64_t number;
  std::uint64_t actor;
  peer_id home;
  std::uint64_t node_bytes;
};

} // namespace

bool read_actor_message(std::span<const std::byte> bytes, message_view& view) {
  if (bytes.size() < sizeof view.header)
    return false;
  std::memcpy(&view.header, bytes.data(), sizeof view.header);
  view.content = bytes.subspan(sizeof view.header);
  const message_header& header = view.header;
  if (header.kind < message_kind::hello || header.kind > message_kind::passed ||
      header.form > sender_form::listed || header.table_bytes > view.content.size() ||
      (header.form == sender_form::listed && header.table_bytes == 0))
    return false;
  for (auto table = view.content.last(header.table_bytes); !table.empty();) {
    const auto entry = read_body<entry_header>(table);
    if (table.size() < sizeof entry || entry.node_bytes > table.size() - sizeof entry)
      return false;
    view.handles.push_back(
        {entry.number, entry.actor, entry.home, table.subspan(sizeof entry, entry.node_bytes)});
    table = table.subspan(sizeof entry + entry.node_bytes);
  }
  view.content = view.content.first(view.content.size() - header.table_bytes);
  return true;
}

void list_handle(std::vector<std::byte>& message, const listed_handle& handle) {
  const entry_header entry{handle.number, handle.actor, handle.home, handle.node.size()};
  for (const std::span<const std::byte> part :
       {std::span<const std::byte>{std::as_bytes(std::span{&entry, 1})}, handle.node})
    message.insert(message.end(), part.begin(), part.end());
}

} // namespace troupe::protocols
