#include "drivers/tcp/sender.hpp"

#include <bit>

#include "protocols/peer.hpp"
#include "protocols/segments.hpp"

namespace troupe::drivers::tcp {
namespace {

using protocols::tcp_ending;
using protocols::tcp_frame;
using protocols::tcp_header;
using protocols::tcp_padding;

/// A packet waits for at most one chunk. Those that are copied are shorter, so that the receiver
/// works on one while the sender prepares the next. An encrypted one, with its records'
/// overhead, nearly fills whole offloaded segments of 64 KiB: two at first, so that the receiver
/// soon has work, and then five.
constexpr std::size_t chunk_in_place = 512 << 10;
constexpr std::size_t first_chunk_encrypted = 112 << 10;
constexpr std::size_t chunk_encrypted = 304 << 10;
constexpr std::size_t chunk_gathered = 64 << 10;

constexpr std::size_t bytes_per_push = 1 << 20;
constexpr std::size_t most_queued = 64 << 10;
constexpr std::size_t least_window = 16 << 10;

/// The kernel takes 1,024 segments in one call, of which the stream's queue needs one.
constexpr std::size_t most_segments = 1023;

constexpr std::array<std::byte, 8> zeros{};

} // namespace

/// A chunk that is queued does not count, or long writes would shut the packets out.
bool sender::has_room() const noexcept {
  return held_.size() < most_queued &&
         stream_.queued() < most_queued + (writes_.empty() ? 0 : chunk_encrypted + least_window);
}

bool sender::is_flooded() const noexcept {
  constexpr std::size_t most = 2 << 20;
  return held_.size() + stream_.queued() > most;
}

bool sender::has_output() const noexcept {
  return !stream_.send_failure() &&
         (stream_.queued() != 0 || (stream_.is_open() && (!held_.empty() || !writes_.empty())));
}

/// One packet uses up the window, so the driver is asked again before each.
send_window sender::lend(track_kind track, std::size_t bytes) {
  window& its = windows_[protocols::index_of(track)];
  const std::size_t size = std::bit_ceil(std::max(sizeof(tcp_header) + bytes, least_window));
  its.is_lent = true;
  return {its.memory.room(size).data(), size, sizeof(tcp_header), static_cast<std::uint32_t>(size)};
}

bool sender::has_lent(track_kind track) const noexcept {
  return windows_[protocols::index_of(track)].is_lent;
}

void sender::send(track_kind track, std::span<std::byte> packet) {
  windows_[protocols::index_of(track)].is_lent = false;
  const tcp_header header{track == track_kind::small ? tcp_frame::small : tcp_frame::large,
                          static_cast<std::uint32_t>(packet.size())};
  std::byte* const start = packet.data() - sizeof header;
  std::memcpy(start, &header, sizeof header);
  const std::size_t padding = tcp_padding(packet.size());
  std::fill_n(packet.data() + packet.size(), padding, std::byte{});
  send_frame({start, sizeof header + packet.size() + padding});
}

void sender::send(tcp_frame kind, std::span<const std::byte> body) {
  const tcp_header header{kind, static_cast<std::uint32_t>(body.size())};
  std::vector<std::byte> whole(sizeof header + body.size());
  std::memcpy(whole.data(), &header, sizeof header);
  std::ranges::copy(body, whole.data() + sizeof header);
  send_frame(whole);
}

void sender::send_frame(std::span<const std::byte> whole) {
  if (chunk_left_ == 0 && held_.empty() && stream_.is_open()) [[likely]]
    stream_.write(whole);
  else
    held_.append(whole);
}

void sender::write(std::uint64_t key, const const_layout& source, bool immediate,
                   std::uint64_t token) {
  enqueue({source, key, token, immediate ? tcp_ending::report : tcp_ending::answer});
}

void sender::put(std::uint64_t region, std::uint64_t offset, std::span<const std::byte> source,
                 std::uint64_t token) {
  const protocols::tcp_put where{protocols::tcp_put::mark | ++puts_, region, offset, source.size()};
  enqueue({source, where.key, token, tcp_ending::answer, where});
}

void sender::enqueue(outgoing write) {
  writes_.push_back(std::move(write));
  if (writes_.size() == 1)
    push();
}

bool sender::hear_landed(std::uint64_t key) {
  const auto write = unconfirmed_.extract(key);
  if (write.empty())
    return false;
  events_.push_back(
      {driver_event::type::write_done, {link_, track_kind::large}, {}, write.mapped()});
  return true;
}

void sender::push() {
  for (std::size_t started = 0; stream_.is_open(); started += start_chunk()) {
    if (chunk_left_ != 0 && !send_in_place())
      return;
    stream_.queue(held_.bytes());
    held_.clear();
    if (!stream_.flush() || writes_.empty() || started >= bytes_per_push)
      return;
  }
  stream_.flush();
}

/// Returns the length of the chunk.
std::size_t sender::start_chunk() {
  const outgoing& write = writes_.front();
  const detail::placement& source = detail::placement_of(write.source);
  const auto next = [&](std::size_t most) {
    return std::min<std::uint64_t>(source.size - write.offset, most);
  };
  const bool is_encrypted = stream_.tls().has_value();
  chunk_left_ = is_encrypted ? 0
                             : protocols::list_segments(source, write.offset, next(chunk_in_place),
                                                        most_segments, segments_);
  const std::size_t most_copied = !is_encrypted       ? chunk_gathered
                                  : write.offset == 0 ? first_chunk_encrypted
                                                      : chunk_encrypted;
  const std::size_t bytes = chunk_bytes_ = chunk_left_ != 0 ? chunk_left_ : next(most_copied);
  if (write.put && write.offset == 0) {
    const tcp_header header{tcp_frame::put, sizeof *write.put};
    stream_.queue(std::as_bytes(std::span{&header, 1}));
    stream_.queue(std::as_bytes(std::span{&*write.put, 1}));
  }
  const struct {
    tcp_header header;
    protocols::tcp_chunk chunk;
  } start{{tcp_frame::chunk, sizeof(protocols::tcp_chunk)},
          {write.key, static_cast<std::uint32_t>(bytes), write.ending}};
  stream_.queue(std::as_bytes(std::span{&start, 1}));
  if (chunk_left_ != 0)
    return bytes;
  if (!is_encrypted) {
    source.gather(write.offset, stream_.queue_room(bytes));
  } else if (const auto block = source.block_at(write.offset); block.size() >= bytes) {
    stream_.queue(block.first(bytes));
  } else {
    const std::span<std::byte> copy = gathered_.room(bytes);
    source.gather(write.offset, copy);
    stream_.queue(copy);
  }
  end_chunk();
  return bytes;
}

/// Returns whether the whole chunk has left.
bool sender::send_in_place() {
  parts_.assign(1, {});
  std::size_t gone = chunk_bytes_ - chunk_left_;
  for (const std::span<const std::byte> each : segments_) {
    if (gone < each.size())
      parts_.push_back({const_cast<std::byte*>(each.data()) + gone, each.size() - gone});
    gone -= std::min(gone, each.size());
  }
  chunk_left_ -= stream_.flush_with(parts_);
  if (chunk_left_ == 0)
    end_chunk();
  return chunk_left_ == 0;
}

void sender::end_chunk() {
  stream_.queue(std::span{zeros}.first(tcp_padding(chunk_bytes_)));
  outgoing& write = writes_.front();
  write.offset += chunk_bytes_;
  if (write.offset != write.source.size())
    return;
  if (write.ending == tcp_ending::report)
    events_.push_back(
        {driver_event::type::write_done, {link_, track_kind::large}, {}, write.token});
  else
    unconfirmed_.emplace(write.key, write.token);
  writes_.pop_front();
}

} // namespace troupe::drivers::tcp
