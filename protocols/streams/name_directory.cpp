#include "protocols/streams/name_directory.hpp"

#include <algorithm>

namespace troupe::streams {

bool name_directory::entry::take_place_for(peer from) {
  const auto found = mapped.find(from);
  return is_open || (found != mapped.end() && !std::exchange(found->second, true));
}

std::optional<std::uint64_t> name_directory::reader_named(std::uint64_t name) const {
  for (auto [each, last] = names_.equal_range(name); each != last; ++each)
    if (!readers_.at(each->second).is_stopped)
      return each->second;
  return std::nullopt;
}

std::vector<attach_request> name_directory::add_reader(std::uint64_t stream, std::uint64_t name,
                                                       bool is_open, std::span<const peer> mapped) {
  entry& its = readers_[stream] = {name, is_open};
  names_.emplace(name, stream);
  for (const peer each : mapped)
    its.mapped[each] = false;
  std::vector<attach_request> held;
  for (auto [each, last] = early_.equal_range(name); each != last; each = early_.erase(each))
    held.push_back(each->second);
  return held;
}

void name_directory::stop_reader(std::uint64_t stream) {
  entry& its = readers_.at(stream);
  its.is_stopped = true;
  for (const auto& [writer, has_attached] : its.mapped)
    if (!has_attached)
      missed_.emplace(its.name, writer);
}

void name_directory::remove_reader(std::uint64_t stream) {
  const auto [first, last] = names_.equal_range(readers_.at(stream).name);
  names_.erase(std::find_if(first, last, [&](const auto& each) { return each.second == stream; }));
  readers_.erase(stream);
}

bool name_directory::has_open_reader(std::uint64_t name) const {
  const auto stream = reader_named(name);
  return stream && readers_.at(*stream).is_open;
}

name_directory::routing name_directory::attach(std::uint64_t name, const attach_request& request) {
  if (const auto late = missed_.find({name, request.from}); late != missed_.end()) {
    missed_.erase(late);
    return {.refusal = control_message::purpose::leave};
  }
  if (is_closed_)
    return {.refusal = control_message::purpose::leave};
  if (const auto stream = reader_named(name);
      stream && readers_.at(*stream).take_place_for(request.from))
    return {.reader = stream};
  if (early_.size() >= max_writers)
    return {.refusal = control_message::purpose::crowded};
  early_.emplace(name, request);
  return {};
}

std::vector<std::uint64_t> name_directory::hear_end(peer from, const control_message& said) {
  for (auto [each, last] = early_.equal_range(said.name); each != last; ++each)
    if (attach_request& held = each->second; held.from == from && held.writer == said.writer)
      held.end = writer_end::of(said);
  std::vector<std::uint64_t> listeners;
  for (auto [each, last] = names_.equal_range(said.name); each != last; ++each)
    listeners.push_back(each->second);
  return listeners;
}

void name_directory::lose(peer id) {
  std::erase_if(early_,
                [&](const auto& each) { return each.second.from == id && !each.second.end; });
  std::erase_if(missed_, [&](const auto& each) { return each.second == id; });
  for (auto& [stream, its] : readers_)
    if (const auto place = its.mapped.find(id); place != its.mapped.end())
      place->second = true;
}

std::vector<attach_request> name_directory::close() {
  is_closed_ = true;
  std::vector<attach_request> held;
  held.reserve(early_.size());
  for (const auto& [name, each] : std::exchange(early_, {}))
    held.push_back(each);
  return held;
}

} // namespace troupe::streams
