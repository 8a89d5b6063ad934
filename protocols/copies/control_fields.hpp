// How the control messages of copies go on the wire, and the values that they may have.
#pragma once

#include <bit>

#include "protocols/codec.hpp"
#include "protocols/copies/control_message.hpp"

// clang-format off
namespace troupe {

inline auto fields(dimension& it) { return std::tie(it.count, it.stride); }
inline auto fields(element_type& it) { return std::tie(it.kind, it.size); }

inline bool is_possible(reduction it) { return it <= reduction::bit_xor; }
inline bool is_possible(element_type::family it) { return it <= element_type::family::brain_float; }
inline bool is_possible(memory_kind it) { return it <= memory_kind::file; }

} // namespace troupe

namespace troupe::copies {

inline auto fields(memory_id& it) { return std::tie(it.node, it.kind, it.index); }
inline auto fields(selector& it) { return std::tie(it.by, it.memory, it.kind, it.node, it.ends, it.buffers); }
inline auto fields(path& it) { return std::tie(it.from, it.to, it.transfer, it.bandwidth, it.latency,
  it.per_fragment, it.from_dimensions, it.to_dimensions, it.reduces, it.serializes); }
inline auto fields(channel& it) { return std::tie(it.kind, it.node, it.paths); }
inline auto fields(advert& it) { return std::tie(it.buffers, it.channels); }
inline auto fields(hop& it) { return std::tie(it.channel, it.transfer, it.from, it.to, it.fragments,
  it.latency, it.busy); }
inline auto fields(plan& it) { return std::tie(it.hops, it.cost, it.buffer_bytes); }
inline auto fields(pattern& it) { return std::tie(it.element, it.offset, it.dimensions, it.indices); }
inline auto fields(end& it) { return std::tie(it.memory, it.lent_by, it.secret, it.has_objects, it.form); }
inline auto fields(order& it) { return std::tie(it.id, it.initiator, it.from, it.to, it.value, it.how,
  it.type, it.only_plans); }
inline auto fields(shared_block& it) { return std::tie(it.handle, it.offset, it.bytes, it.allocation); }
inline auto fields(wire_fault& it) { return std::tie(it.code, it.at, it.cause); }
inline auto fields(ask_paths& /*it*/) { return std::tie(); }
inline auto fields(paths_told& it) { return std::tie(it.mine, it.takes_gpu); }
inline auto fields(start& it) { return std::tie(it.copy, it.buffers, it.run, it.step, it.block, it.file); }
inline auto fields(withdraw& it) { return std::tie(it.id); }
inline auto fields(halt& it) { return std::tie(it.id); }
inline auto fields(landed& it) { return std::tie(it.id, it.failure, it.cannot_open); }
inline auto fields(ended& it) { return std::tie(it.id, it.failure, it.route); }

inline bool is_possible(selector::type it) { return it <= selector::type::memory_bitmask; }
inline bool is_possible(channel_kind it) { return it <= channel_kind::file; }
inline bool is_possible(transfer_kind it) { return it <= transfer_kind::write; }
inline bool is_possible(lender it) { return it <= lender::send; }
inline bool is_possible(const memory_id& it) { return it.index < max_memory_index; }
inline bool is_possible(const shared_block& it) { return (it.offset | it.bytes) >> 48 == 0; }
inline bool is_possible(const path& it) { return it.bandwidth != 0; }
inline bool is_possible(const channel& it) { return it.paths.size() <= 256; }
inline bool is_possible(const advert& it) { return it.buffers.size() <= 128 && it.channels.size() <= 16; }
// clang-format on

inline bool is_possible(const pattern& it) {
  return it.element != 0 && it.dimensions.size() <= max_dimensions &&
         (it.indices == nullptr ||
          (!it.dimensions.empty() && it.dimensions[0].count == it.indices->size())) &&
         it.reach();
}

inline bool is_possible(const order& it) {
  const std::uint64_t element = it.to.form.element;
  if (it.how &&
      (!it.from || it.to.has_objects || it.type.size != element || !std::has_single_bit(element)))
    return false;
  if (!it.from)
    return it.value.size() == element && element <= max_fill_bytes && !it.to.has_objects;
  return it.value.empty() && it.from->form.has_shape_of(it.to.form) &&
         it.from->has_objects == it.to.has_objects &&
         (it.to.has_objects || it.from->form.element == element);
}

inline bool is_possible(const start& it) {
  return it.copy.from && it.run != 0 && it.buffers.size() <= 8 &&
         (it.step == chunk_bytes || (it.step == lone_step_bytes && it.buffers.empty()));
}

} // namespace troupe::copies
