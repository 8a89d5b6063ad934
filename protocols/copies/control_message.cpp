#include "protocols/copies/control_message.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <tuple>

#include "protocols/byte_stream.hpp"

namespace troupe::copies {
namespace {

// Each structure's fields, in their order on the wire; and what they must hold to.

// clang-format off
auto fields(dimension& it) { return std::tie(it.count, it.stride); }
auto fields(element_type& it) { return std::tie(it.kind, it.size); }
auto fields(memory_id& it) { return std::tie(it.node, it.kind, it.index); }
auto fields(selector& it) { return std::tie(it.by, it.memory, it.kind, it.node, it.ends, it.buffers); }
auto fields(path& it) { return std::tie(it.from, it.to, it.transfer, it.bandwidth, it.latency,
  it.per_fragment, it.from_dimensions, it.to_dimensions, it.reduces, it.serializes); }
auto fields(channel& it) { return std::tie(it.kind, it.node, it.paths); }
auto fields(advert& it) { return std::tie(it.buffers, it.channels); }
auto fields(hop& it) { return std::tie(it.channel, it.transfer, it.from, it.to, it.fragments,
  it.latency, it.busy); }
auto fields(plan& it) { return std::tie(it.hops, it.cost, it.buffer_bytes); }
auto fields(pattern& it) { return std::tie(it.element, it.offset, it.dimensions, it.indices); }
auto fields(end& it) { return std::tie(it.memory, it.lent_by, it.secret, it.has_objects, it.form); }
auto fields(order& it) { return std::tie(it.id, it.initiator, it.from, it.to, it.value, it.how,
  it.type, it.only_plans); }
auto fields(shared_block& it) { return std::tie(it.handle, it.offset, it.bytes); }
auto fields(wire_fault& it) { return std::tie(it.code, it.at, it.cause); }
auto fields(ask_paths& /*it*/) { return std::tie(); }
auto fields(paths_told& it) { return std::tie(it.mine, it.takes_gpu); }
auto fields(start& it) { return std::tie(it.copy, it.buffers, it.run, it.step, it.block, it.file); }
auto fields(withdraw& it) { return std::tie(it.id); }
auto fields(halt& it) { return std::tie(it.id); }
auto fields(landed& it) { return std::tie(it.id, it.failure, it.cannot_open); }
auto fields(ended& it) { return std::tie(it.id, it.failure, it.route); }

template <class T> bool is_possible(const T& /*it*/) { return true; }
bool is_possible(double it) { return it >= 0 && std::isfinite(it); }
bool is_possible(std::chrono::nanoseconds it) { return it.count() >= 0; }
bool is_possible(errc it) { return it >= errc::cancelled && it <= errc::gpu_failed; }
bool is_possible(reduction it) { return it <= reduction::bit_xor; }
bool is_possible(element_type::family it) { return it <= element_type::family::brain_float; }
bool is_possible(memory_kind it) { return it <= memory_kind::file; }
bool is_possible(selector::type it) { return it <= selector::type::memory_bitmask; }
bool is_possible(channel_kind it) { return it <= channel_kind::file; }
bool is_possible(transfer_kind it) { return it <= transfer_kind::write; }
bool is_possible(lender it) { return it <= lender::send; }
bool is_possible(const memory_id& it) { return it.index < max_memory_index; }
bool is_possible(const shared_block& it) { return (it.offset | it.bytes) >> 48 == 0; }
bool is_possible(const path& it) { return it.bandwidth != 0; }
bool is_possible(const channel& it) { return it.paths.size() <= 256; }
bool is_possible(const advert& it) { return it.buffers.size() <= 128 && it.channels.size() <= 16; }
// clang-format on

bool is_possible(const pattern& it) {
  return it.element != 0 && it.dimensions.size() <= max_dimensions &&
         (it.indices == nullptr ||
          (!it.dimensions.empty() && it.dimensions[0].count == it.indices->size())) &&
         it.reach();
}

bool is_possible(const order& it) {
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

bool is_possible(const start& it) {
  return it.copy.from && it.run != 0 && it.buffers.size() <= 8 &&
         (it.step == chunk_bytes || (it.step == lone_step_bytes && it.buffers.empty()));
}

template <class T>
concept structure = requires(T& value) {
  fields(value);
};

template <class T>
concept list = requires(T& value) {
  value.emplace_back();
}

|| std::same_as<T, std::string>;

template <class T>
concept maybe = requires(T& value) {
  value.reset();
};

struct word_writer {
  template <class T>
  void operator()(const T& value) {
    if constexpr (structure<T>) {
      std::apply([&](const auto&... each) { ((*this)(each), ...); }, fields(const_cast<T&>(value)));
    } else if constexpr (maybe<T>) {
      (*this)(static_cast<bool>(value));
      if (value)
        (*this)(*value);
    } else if constexpr (list<T>) {
      (*this)(static_cast<std::uint32_t>(value.size()));
      for (const auto& each : value)
        (*this)(each);
    } else {
      protocols::put(bytes, value);
    }
  }

  std::vector<std::byte> bytes;
};

struct word_reader {
  /// A list grows as its elements are read, so a claimed length allocates nothing.
  template <class T>
  T take() {
    T value{};
    if constexpr (structure<T>) {
      std::apply([&]<class... Each>(Each&... each) { ((each = take<Each>()), ...); },
                 fields(value));
    } else if constexpr (std::same_as<T, decltype(pattern::indices)>) {
      if (take<bool>())
        value =
            std::make_shared<const std::vector<std::uint64_t>>(take<std::vector<std::uint64_t>>());
    } else if constexpr (maybe<T>) {
      if (take<bool>())
        value = take<typename T::value_type>();
    } else if constexpr (list<T>) {
      for (auto count = take<std::uint32_t>(); count != 0; --count)
        value.push_back(take<typename T::value_type>());
    } else if constexpr (std::same_as<T, bool>) {
      value = take<std::uint8_t>() != 0;
    } else {
      value = protocols::take<T>(rest);
    }
    if (!is_possible(value))
      throw std::runtime_error{"it has a value that is impossible"};
    return value;
  }

  template <std::size_t Index = 0>
  word take_word(std::size_t index) {
    if constexpr (Index == std::variant_size_v<word>)
      throw std::runtime_error{"it is of no known kind"};
    else
      return index == Index ? take<std::variant_alternative_t<Index, word>>()
                            : take_word<Index + 1>(index);
  }

  std::span<const std::byte> rest;
};

} // namespace

std::vector<std::byte> encode(const word& said) {
  word_writer out;
  out(static_cast<std::uint8_t>(said.index()));
  std::visit(out, said);
  return std::move(out.bytes);
}

word decode(std::span<const std::byte> bytes) {
  word_reader in{bytes};
  word said = in.take_word(in.take<std::uint8_t>());
  if (!in.rest.empty())
    throw std::runtime_error{"it is too long"};
  return said;
}

} // namespace troupe::copies
