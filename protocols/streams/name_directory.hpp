#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "protocols/streams/control_message.hpp"

namespace troupe::streams {

/// A node's readers, by the hashes of their streams' names. The directory decides which reader gets
/// each writer, and holds the writers that come before their reader.
class name_directory {
public:
  /// What to do with a writer. With neither field set, the directory holds the writer.
  struct routing {
    std::optional<std::uint64_t> reader = {};
    std::optional<control_message::purpose> refusal = {};
  };

  /// Returns the writers that were held for `name`, in the order of their arrival. Pass each to
  /// `attach` again. Unless `is_open`, the reader takes one writer from each peer in `mapped`.
  std::vector<attach_request> add_reader(std::uint64_t stream, std::uint64_t name, bool is_open,
                                         std::span<const peer> mapped);

  /// The reader takes no more writers. Its mapped writers that have yet to attach will be told to
  /// leave, so that the next reader of that name does not get them.
  void stop_reader(std::uint64_t stream);

  void remove_reader(std::uint64_t stream);

  /// Whether an open stream of that name takes writers.
  bool has_open_reader(std::uint64_t name) const;

  routing attach(std::uint64_t name, const attach_request& request);

  /// Takes an `end` or an `abandon`. Returns the readers that must hear it, stopped readers too.
  std::vector<std::uint64_t> hear_end(peer from, const control_message& said);

  /// Forgets the writers of a lost peer, except those that had ended before their reader came.
  void lose(peer id);

  /// Refuses all later writers. Returns those that were held, which must be told to leave.
  std::vector<attach_request> close();

  bool is_closed() const noexcept { return is_closed_; }

private:
  struct entry {
    /// Returns whether the reader takes a writer from `from`. Each mapped peer attaches once.
    bool take_place_for(peer from);

    std::uint64_t name = 0;
    bool is_open = false;
    std::map<peer, bool> mapped = {}; ///< With whether the peer has attached or been lost.
    bool is_stopped = false;
  };

  std::optional<std::uint64_t> reader_named(std::uint64_t name) const;

  std::map<std::uint64_t, entry> readers_;               ///< By stream.
  std::multimap<std::uint64_t, std::uint64_t> names_;    ///< From name to stream, even if stopped.
  std::multimap<std::uint64_t, attach_request> early_;   ///< By name, in the order of arrival.
  std::multiset<std::pair<std::uint64_t, peer>> missed_; ///< Writers whose reader has stopped.
  bool is_closed_ = false;
};

} // namespace troupe::streams
