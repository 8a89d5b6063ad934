#include "drivers/tcp/receiver.hpp"

#include <fmt/format.h>

#include "protocols/segments.hpp"
#include "protocols/wire.hpp"

namespace troupe::drivers::tcp {
namespace {

using protocols::tcp_frame;
using protocols::tcp_header;
using protocols::tcp_padding;

constexpr std::size_t bytes_per_read = 128 << 10;

/// How far to read past the current frame while a chunk may come next. That much of a chunk takes
/// an extra copy.
constexpr std::size_t bytes_ahead = 2 << 10;

/// The kernel takes 1,024 segments in one call, of which the padding and the next frames need two.
constexpr std::size_t most_destination_segments = 1022;

std::size_t length_of(const tcp_header& frame) noexcept {
  return sizeof frame + frame.body_bytes + tcp_padding(frame.body_bytes);
}

} // namespace

void receiver::register_target(std::uint64_t key, const layout& destination) {
  targets_.insert_or_assign(key, write_target{destination});
}

std::uint64_t receiver::register_region(std::span<std::byte> memory) {
  return regions_.emplace(protocols::tcp_put::mark | ++regions_opened_, memory).first->first;
}

void receiver::deregister(std::uint64_t key) noexcept {
  if (regions_.erase(key) == 0)
    targets_.erase(key);
  else if (put_ && put_->region == key)
    targets_.erase(put_->key);
}

bool receiver::receive(std::size_t most_events) {
  if (!std::exchange(is_cut_short_, false) && read() == 0)
    return false;
  while (!has_ended_ && !in_.empty()) {
    if (is_cut_short_ = events_.size() >= most_events; is_cut_short_)
      break;
    if (chunk_.bytes + padding_left_ != 0)
      take_chunk_bytes();
    else if (!take_frame())
      break;
  }
  return true;
}

std::size_t receiver::wanted() const noexcept {
  if (targets_.empty())
    return bytes_per_read;
  const bool has_header = in_.size() >= sizeof(tcp_header);
  return bytes_ahead +
         (has_header ? length_of(protocols::read_body<tcp_header>(in_.bytes())) - in_.size() : 0);
}

std::size_t receiver::read() {
  if (chunk_.bytes + padding_left_ != 0) [[unlikely]]
    return read_chunk();
  const std::size_t most = wanted();
  iovec room{in_.room(most).data(), most};
  const std::size_t got = stream_.read({&room, 1});
  in_.grow(got);
  return got;
}

/// Padding never enters the queue here, since the packets behind it would be out of alignment.
std::size_t receiver::read_chunk() {
  const std::size_t in_place =
      chunk_.bytes == 0 ? 0
                        : protocols::list_segments(detail::placement_of(chunk_target().destination),
                                                   chunk_target().filled, chunk_.bytes,
                                                   most_destination_segments, segments_);
  parts_.clear();
  std::size_t direct = in_place;
  if (in_place != 0) {
    for (const std::span<const std::byte> each : segments_)
      parts_.push_back({const_cast<std::byte*>(each.data()), each.size()});
  } else if (chunk_.bytes != 0) {
    // Its blocks are too short for the kernel to fill one by one.
    direct = std::min<std::size_t>(chunk_.bytes, bytes_per_read);
    parts_.push_back({staged_.room(direct).data(), direct});
  }
  std::array<std::byte, 8> padding{};
  if (direct == chunk_.bytes) {
    parts_.push_back({padding.data(), padding_left_});
    parts_.push_back({in_.room(bytes_ahead).data(), bytes_ahead});
  }
  const std::size_t got = stream_.read(parts_);
  const std::size_t landed = std::min(got, direct);
  const std::size_t padded = std::min(got - landed, padding_left_);
  if (in_place == 0 && landed != 0)
    chunk_target().destination.scatter(chunk_target().filled, staged_.room(direct).first(landed));
  padding_left_ -= padded;
  in_.grow(got - landed - padded);
  note_chunk_bytes(landed);
  return got;
}

/// Returns false if it has not all come.
bool receiver::take_frame() {
  if (in_.size() < sizeof(tcp_header))
    return false;
  const auto frame = protocols::read_body<tcp_header>(in_.bytes());
  if (!protocols::is_known(frame.kind) || frame.body_bytes > protocols::max_packet_bytes)
      [[unlikely]]
    throw std::runtime_error{fmt::format("a frame of kind {} with {} bytes broke the protocol",
                                         static_cast<std::uint32_t>(frame.kind), frame.body_bytes)};
  if (in_.size() < length_of(frame))
    return false;
  const std::span<const std::byte> body = in_.bytes().subspan(sizeof frame, frame.body_bytes);
  in_.drop(length_of(frame));
  if (frame.kind == tcp_frame::small) [[likely]]
    events_.push_back({driver_event::type::received, {link_, track_kind::small}, body});
  else
    handle(frame.kind, body);
  return true;
}

void receiver::handle(tcp_frame kind, std::span<const std::byte> body) {
  switch (kind) {
  case tcp_frame::large:
    return events_.push_back({driver_event::type::received, {link_, track_kind::large}, body});
  case tcp_frame::chunk:
    return start_chunk(body);
  case tcp_frame::put:
    return start_put(body);
  case tcp_frame::landed:
    if (body.size() != sizeof(std::uint64_t) ||
        !back_.hear_landed(protocols::read_body<std::uint64_t>(body)))
      throw std::runtime_error{"a write was confirmed that was never made"};
    return;
  case tcp_frame::bye:
    has_ended_ = true;
    return;
  case tcp_frame::nudge:
    // Bytes that are on their way complete the record as well.
    if (!back_.has_output())
      back_.send(tcp_frame::filler, std::vector<std::byte>(tls_session::longest_record));
    return;
  case tcp_frame::small:
  case tcp_frame::filler:
    return;
  }
}

void receiver::start_put(std::span<const std::byte> body) {
  if (body.size() != sizeof *put_ || put_)
    throw std::runtime_error{"the start of a put is malformed"};
  if (back_.is_flooded())
    throw std::runtime_error{"the peer goes on with puts, but does not read the answers"};
  const auto put = protocols::read_body<protocols::tcp_put>(body);
  const auto region = regions_.find(put.region);
  if (region == regions_.end() || put.offset > region->second.size() ||
      put.bytes > region->second.size() - put.offset || (put.key & protocols::tcp_put::mark) == 0)
    throw std::runtime_error{"a put does not fit any region that is open"};
  register_target(put.key, region->second.subspan(put.offset, put.bytes));
  put_ = put;
}

void receiver::start_chunk(std::span<const std::byte> body) {
  if (body.size() != sizeof chunk_)
    throw std::runtime_error{"the start of a chunk is malformed"};
  chunk_ = protocols::read_body<protocols::tcp_chunk>(body);
  const write_target& target = chunk_target();
  if (chunk_.bytes == 0 || chunk_.bytes > target.destination.size() - target.filled)
    throw std::runtime_error{"a write does not fit the memory that was admitted for it"};
  padding_left_ = tcp_padding(chunk_.bytes);
}

/// The target is looked up each time, since a peer that lies can have it deregistered amid a chunk.
receiver::write_target& receiver::chunk_target() {
  const auto found = targets_.find(chunk_.key);
  if (found == targets_.end())
    throw std::runtime_error{"a write came that was not asked for"};
  return found->second;
}

/// Takes the bytes of a chunk that were read together with the frame before them.
void receiver::take_chunk_bytes() {
  const std::size_t landed = std::min<std::size_t>(in_.size(), chunk_.bytes);
  const std::size_t padded = std::min(in_.size() - landed, padding_left_);
  if (landed != 0)
    chunk_target().destination.scatter(chunk_target().filled, in_.bytes().first(landed));
  in_.drop(landed + padded);
  padding_left_ -= padded;
  note_chunk_bytes(landed);
}

void receiver::note_chunk_bytes(std::size_t bytes) {
  if (bytes == 0)
    return;
  write_target& target = chunk_target();
  chunk_.bytes -= static_cast<std::uint32_t>(bytes);
  target.filled += bytes;
  if (target.filled != target.destination.size())
    return;
  const bool is_put = put_ && put_->key == chunk_.key;
  if (is_put) {
    targets_.erase(chunk_.key);
    put_.reset();
  }
  if (!is_put && chunk_.ending == protocols::tcp_ending::report)
    events_.push_back({driver_event::type::written, {link_, track_kind::large}, {}, chunk_.key});
  else
    back_.send(tcp_frame::landed, std::as_bytes(std::span{&chunk_.key, 1}));
}

} // namespace troupe::drivers::tcp
