#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string>

#include <absl/container/flat_hash_map.h>

#include "protocols/collective_header.hpp"
#include "protocols/fault.hpp"

namespace troupe::collectives {

using protocols::call_id;
using protocols::fault;

/// Why a call has failed, in words that hold on every rank. It always has a rank to blame.
using shared_failure = std::shared_ptr<const fault>;

/// What a rank knows of the calls that it has yet to make, and of those it has lately made.
class call_history {
public:
  /// How many of this rank's calls are remembered.
  static constexpr std::size_t memory = 256;

  struct record {
    call_id id;
    protocols::signature sign;
    int rank; ///< The rank that has this signature.
    shared_failure failure;
  };

  /// Notes a call of this rank's.
  [[gnu::always_inline]] record& note(const call_id& id, const protocols::signature& sign,
                                      int rank) noexcept {
    record& oldest = past_[noted_++ % memory];
    oldest.id = id;
    oldest.sign = sign;
    oldest.rank = rank;
    if (oldest.failure != nullptr) [[unlikely]]
      oldest.failure.reset();
    return oldest;
  }

  /// Whether this rank's latest call has this id and signature, and has not failed.
  bool is_latest(const call_id& id, const protocols::signature& sign) const noexcept {
    const record& last = past_[(noted_ - 1) % memory];
    return last.id == id && last.sign == sign && last.failure == nullptr;
  }

  /// The latest note of a call, if it has not been forgotten.
  const record* recall(const call_id& id) const noexcept;

  /// Keeps another rank's record of a call that this rank has yet to make. Returns what is kept.
  const record& expect(const record& heard);

  /// Takes what has been kept for a call.
  std::optional<record> take_expected(const call_id& id);

  bool expects_any() const noexcept { return !early_.empty(); }

private:
  std::array<record, memory> past_{};
  std::uint64_t noted_ = 0;
  absl::flat_hash_map<call_id, record> early_;
};

/// The failure of a call on which two ranks disagree; null if they agree.
shared_failure disagreement(const call_history::record& one, const call_history::record& other);

} // namespace troupe::collectives
