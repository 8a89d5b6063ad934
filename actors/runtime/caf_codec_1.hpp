// What caf_codec.cpp needs of CAF 1. A type is its id.
#pragma once

#include <cstdlib>
#include <cstring>
#include <mutex>
#include <set>

#include <caf/binary_deserializer.hpp>
#include <caf/binary_serializer.hpp>
#include <caf/deserializer.hpp>
#include <caf/detail/message_data.hpp>
#include <caf/detail/meta_object.hpp>
#include <caf/proxy_registry.hpp>
#include <caf/serializer.hpp>
#include <fmt/format.h>

#include "actors/runtime/caf_codec.hpp"
#include "actors/runtime/caf_floats.hpp"
#include "protocols/byte_stream.hpp"

namespace troupe::actors::seam {

using protocols::put;
using protocols::take;
using protocols::take_bytes;

inline void write_node(std::vector<std::byte>& bytes, const caf::node_id& node) {
  [[maybe_unused]] const bool cannot_fail = caf::binary_serializer{bytes}.apply(node);
}

inline bool read_node(std::span<const std::byte> bytes, caf::node_id& node) {
  return caf::binary_deserializer{bytes.data(), bytes.size()}.apply(node);
}

inline bool read_handle(std::span<const std::byte> bytes, caf::actor_id& id, caf::node_id& node) {
  caf::binary_deserializer source{bytes.data(), bytes.size()};
  return source.apply(id) && source.apply(node);
}

/// Writes what a binary serialiser does, apart from floating-point numbers, and notes where the
/// handles are.
class exact_writer final : public caf::serializer {
public:
  exact_writer(caf::actor_system& system, std::vector<std::byte>& bytes,
               std::vector<std::size_t>& handles)
      : serializer{system}, out_{system, bytes}, handles_{handles} {}

  bool begin_object(caf::type_id_t type, std::string_view /*name*/) override {
    if (type == caf::type_id_v<caf::strong_actor_ptr>)
      handles_.push_back(out_.write_pos());
    return true;
  }

  using types = caf::span<const caf::type_id_t>;

  // clang-format off
  bool end_object() override { return true; }
  bool begin_field(std::string_view /*name*/) override { return true; }
  bool begin_field(std::string_view name, bool present) override { return out_.begin_field(name, present); }
  bool begin_field(std::string_view name, types of, std::size_t index) override { return out_.begin_field(name, of, index); }
  bool begin_field(std::string_view name, bool present, types of, std::size_t index) override { return out_.begin_field(name, present, of, index); }
  bool end_field() override { return true; }
  bool begin_tuple(std::size_t /*size*/) override { return true; }
  bool end_tuple() override { return true; }
  bool begin_sequence(std::size_t size) override { return out_.begin_sequence(size); }
  bool end_sequence() override { return true; }
  bool value(std::byte x) override { return out_.value(x); }
  bool value(bool x) override { return out_.value(x); }
  bool value(std::int8_t x) override { return out_.value(x); }
  bool value(std::uint8_t x) override { return out_.value(x); }
  bool value(std::int16_t x) override { return out_.value(x); }
  bool value(std::uint16_t x) override { return out_.value(x); }
  bool value(std::int32_t x) override { return out_.value(x); }
  bool value(std::uint32_t x) override { return out_.value(x); }
  bool value(std::int64_t x) override { return out_.value(x); }
  bool value(std::uint64_t x) override { return out_.value(x); }
  bool value(float x) override { return write_exactly(x); }
  bool value(double x) override { return write_exactly(x); }
  bool value(long double x) override { return write_exactly(x); }
  bool value(std::string_view x) override { return out_.value(x); }
  bool value(const std::u16string& x) override { return out_.value(x); }
  bool value(const std::u32string& x) override { return out_.value(x); }
  bool value(caf::span<const std::byte> x) override { return out_.value(x); }
  // clang-format on

private:
  template <class Float>
  bool write_exactly(const Float& x) {
    return out_.value(caf::span{reinterpret_cast<const std::byte*>(&x), value_bytes<Float>});
  }

  caf::binary_serializer out_;
  std::vector<std::size_t>& handles_;
};

/// Reads what an `exact_writer` has written.
class exact_reader final : public caf::deserializer {
public:
  exact_reader(caf::actor_system& system, std::span<const std::byte> bytes)
      : deserializer{system}, in_{system, bytes.data(), bytes.size()} {}

  std::size_t remaining() const noexcept { return in_.remaining(); }

  std::string failure() const { return to_string(in_.get_error() ? in_.get_error() : get_error()); }

  using types = caf::span<const caf::type_id_t>;

  // clang-format off
  bool fetch_next_object_type(caf::type_id_t& type) override { return in_.fetch_next_object_type(type); }
  bool begin_object(caf::type_id_t /*type*/, std::string_view /*name*/) override { return true; }
  bool end_object() override { return true; }
  bool begin_field(std::string_view /*name*/) override { return true; }
  bool begin_field(std::string_view name, bool& present) override { return in_.begin_field(name, present); }
  bool begin_field(std::string_view name, types of, std::size_t& index) override { return in_.begin_field(name, of, index); }
  bool begin_field(std::string_view name, bool& present, types of, std::size_t& index) override { return in_.begin_field(name, present, of, index); }
  bool end_field() override { return true; }
  bool begin_tuple(std::size_t /*size*/) override { return true; }
  bool end_tuple() override { return true; }
  bool begin_sequence(std::size_t& size) override { return in_.begin_sequence(size); }
  bool end_sequence() override { return true; }
  bool value(bool& x) override { return in_.value(x); }
  bool value(std::byte& x) override { return in_.value(x); }
  bool value(std::int8_t& x) override { return in_.value(x); }
  bool value(std::uint8_t& x) override { return in_.value(x); }
  bool value(std::int16_t& x) override { return in_.value(x); }
  bool value(std::uint16_t& x) override { return in_.value(x); }
  bool value(std::int32_t& x) override { return in_.value(x); }
  bool value(std::uint32_t& x) override { return in_.value(x); }
  bool value(std::int64_t& x) override { return in_.value(x); }
  bool value(std::uint64_t& x) override { return in_.value(x); }
  bool value(std::string& x) override { return in_.value(x); }
  bool value(std::u16string& x) override { return in_.value(x); }
  bool value(std::u32string& x) override { return in_.value(x); }
  bool value(float& x) override { return read_exactly(x); }
  bool value(double& x) override { return read_exactly(x); }
  bool value(long double& x) override { return read_exactly(x); }
  bool value(caf::span<std::byte> x) override { return in_.value(x); }
  // clang-format on

private:
  template <class Float>
  bool read_exactly(Float& x) {
    return in_.value(caf::span{reinterpret_cast<std::byte*>(&x), value_bytes<Float>});
  }

  caf::binary_deserializer in_;
};

class value_writer {
public:
  /// Writes the types.
  value_writer(caf::actor_system& system, const content& values, std::vector<std::byte>& bytes)
      : system_{system}, values_{values}, bytes_{bytes} {
    put(bytes, static_cast<std::uint16_t>(values.size()));
    for (const caf::type_id_t type : values.types())
      put(bytes, type);
  }

  template <class T>
  bool holds(std::size_t index) const noexcept {
    return values_.match_element<T>(index);
  }

  const void* at(std::size_t index) const noexcept { return values_.cdata().at(index); }

  void write(std::size_t index) {
    const auto& type = caf::detail::global_meta_object(values_.type_at(index));
    exact_writer sink{system_, bytes_, handles_};
    if (!type.save(sink, at(index)))
      throw std::runtime_error{fmt::format("CAF cannot serialise its type {}: {}", type.type_name,
                                           to_string(sink.get_error()))};
  }

  std::span<const std::size_t> handles() const noexcept { return handles_; }

private:
  caf::actor_system& system_;
  const content& values_;
  std::vector<std::byte>& bytes_;
  std::vector<std::size_t> handles_;
};

/// A mailbox element cannot be extended here, so the receipt follows the values as one more, which
/// the length of the type list leaves out. CAF destroys all that has been constructed.
template <class... Values>
caf::mailbox_element_ptr element_of(receipt on_read, Values... values) {
  using caf::detail::message_data;
  static constexpr std::array<caf::type_id_t, sizeof...(Values) + 2> types{
      sizeof...(Values), caf::type_id_v<Values>..., caf::type_id_v<receipt>};
  void* const memory = std::malloc(sizeof(message_data) + caf::detail::padded_size_v<receipt> +
                                   (caf::detail::padded_size_v<Values> + ...));
  if (memory == nullptr)
    throw std::bad_alloc{};
  caf::intrusive_ptr<message_data> data{new (memory) message_data{caf::type_id_list{types.data()}},
                                        false};
  data->init(std::move(values)..., std::move(on_read));
  return caf::make_mailbox_element(nullptr, caf::make_message_id(),
                                   caf::message{caf::message::data_ptr{std::move(data)}});
}

/// Builds a mailbox element as `element_of` does, from values that are read from bytes.
class value_reader {
public:
  /// Takes the types off `bytes`.
  value_reader(caf::actor_system& system, caf::proxy_registry& proxies,
               std::span<const std::byte>& bytes, receipt on_read)
      : system_{system}, types_{read_types(bytes)} {
    std::size_t size = caf::detail::padded_size_v<receipt>;
    for (const caf::type_id_t type : types_)
      size += caf::detail::global_meta_object(type).padded_size;
    void* const memory = std::malloc(sizeof(caf::detail::message_data) + size);
    if (memory == nullptr)
      throw std::bad_alloc{};
    values_.reset(new (memory) caf::detail::message_data{types_}, false);
    std::byte* place = values_->storage();
    for (const caf::type_id_t type : types_) {
      const auto& meta = caf::detail::global_meta_object(type);
      meta.default_construct(std::exchange(place, place + meta.padded_size));
      values_->inc_constructed_elements();
    }
    new (place) receipt{std::move(on_read)};
    values_->inc_constructed_elements();
    caf::proxy_registry::current(&proxies);
  }

  value_reader(const value_reader&) = delete;
  value_reader& operator=(const value_reader&) = delete;
  ~value_reader() { caf::proxy_registry::current(outer_registry_); }

  /// Moves to the next value; null after the last.
  void* next() { return ++index_ < types_.size() ? values_->at(index_) : nullptr; }

  template <class T>
  bool holds() const noexcept {
    return types_[index_] == caf::type_id_v<T>;
  }

  void read(std::span<const std::byte>& bytes) {
    const auto& type = caf::detail::global_meta_object(types_[index_]);
    exact_reader source{system_, bytes};
    if (!type.load(source, values_->at(index_)))
      throw std::runtime_error{
          fmt::format("CAF cannot deserialise its type {}: {}", type.type_name, source.failure())};
    bytes = bytes.last(source.remaining());
  }

  caf::mailbox_element_ptr finish() {
    return caf::make_mailbox_element(nullptr, caf::make_message_id(),
                                     caf::message{caf::message::data_ptr{std::move(values_)}});
  }

private:
  /// Messages never own their type list, so each distinct one is kept for good, as CAF's are.
  /// No program has a million entries in its lists: the limit bounds what a peer can invent.
  static caf::type_id_list read_types(std::span<const std::byte>& bytes) {
    using list = std::vector<caf::type_id_t>;
    static auto& kept = *new std::set<list>;
    static std::mutex keeping;
    static constinit std::size_t entries = 0;
    constexpr std::size_t most_entries = 1 << 20;
    static constinit thread_local const list* latest = nullptr;
    auto ahead = bytes;
    const std::size_t count = take<std::uint16_t>(ahead);
    const auto given = take_bytes(bytes, (1 + count) * sizeof(caf::type_id_t));
    if (latest == nullptr || latest->front() != count ||
        std::memcmp(latest->data(), given.data(), given.size()) != 0) {
      list types(count + 2, caf::type_id_v<receipt>);
      std::memcpy(types.data(), given.data(), given.size());
      for (const caf::type_id_t type : std::span{types}.subspan(1))
        if (caf::detail::global_meta_object_or_null(type) == nullptr)
          throw std::runtime_error{fmt::format("its type id {} is unknown to the receiver", type)};
      const std::lock_guard lock{keeping};
      if (!kept.contains(types)) {
        if (entries + types.size() > most_entries)
          throw std::runtime_error{"the receiver has seen too many different lists of types"};
        entries += types.size();
      }
      latest = &*kept.insert(std::move(types)).first;
    }
    return caf::type_id_list{latest->data()};
  }

  caf::actor_system& system_;
  caf::type_id_list types_;
  caf::intrusive_ptr<caf::detail::message_data> values_;
  caf::proxy_registry* outer_registry_ = caf::proxy_registry::current();
  std::size_t index_ = ~std::size_t{0};
};

} // namespace troupe::actors::seam
