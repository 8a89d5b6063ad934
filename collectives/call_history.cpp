#include "collectives/call_history.hpp"

#include "collectives/signature.hpp"
#include "protocols/credit.hpp"

namespace troupe::collectives {

const call_history::record* call_history::recall(const call_id& id) const noexcept {
  for (std::uint64_t age = 1; age <= std::min<std::uint64_t>(noted_, memory); ++age)
    if (const record& each = past_[(noted_ - age) % memory]; each.id == id)
      return &each;
  return nullptr;
}

const call_history::record& call_history::expect(const record& heard) {
  // When the table is full the record is dropped. Its sender asks again once it stalls.
  if (early_.size() >= protocols::max_pending_sends && !early_.contains(heard.id))
    return heard;
  const auto [entry, is_new] = early_.try_emplace(heard.id, heard);
  record& known = entry->second;
  if (is_new || known.failure != nullptr)
    return known;
  known.failure = heard.failure != nullptr ? heard.failure : disagreement(known, heard);
  if (known.failure == nullptr && known.sign.type == 0)
    known = heard;
  return known;
}

std::optional<call_history::record> call_history::take_expected(const call_id& id) {
  auto entry = early_.extract(id);
  return entry ? std::optional{std::move(entry.mapped())} : std::nullopt;
}

shared_failure disagreement(const call_history::record& one, const call_history::record& other) {
  if (one.sign.agrees_with(other.sign))
    return nullptr;
  return std::make_shared<const fault>(
      fault{errc::mismatch, difference(one.rank, one.sign, other.rank, other.sign), other.rank});
}

} // namespace troupe::collectives
