// What caf_codec.cpp needs of CAF 0.17. A type is its number among CAF's own, or 0 and its name.
#pragma once

#include <absl/container/inlined_vector.h>
#include <caf/binary_deserializer.hpp>
#include <caf/binary_serializer.hpp>
#include <caf/detail/dynamic_message_data.hpp>
#include <caf/detail/network_order.hpp>
#include <caf/make_type_erased_value.hpp>
#include <caf/scoped_execution_unit.hpp>
#include <caf/type_nr.hpp>
#include <fmt/format.h>

#include "actors/runtime/caf_codec.hpp"
#include "actors/runtime/caf_floats.hpp"
#include "actors/runtime/type_name.hpp"
#include "drivers/memory/thread_free_list.hpp"
#include "protocols/byte_stream.hpp"

namespace troupe::actors::seam {

using protocols::put;
using protocols::take;
using protocols::take_bytes;

using byte_serializer = caf::serializer_impl<std::vector<std::byte>>;

inline caf::span<const caf::byte> caf_bytes(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const caf::byte*>(bytes.data()), bytes.size()};
}

inline caf::binary_deserializer source_of(std::span<const std::byte> bytes) {
  return {nullptr, caf_bytes(bytes)};
}

inline void write_node(std::vector<std::byte>& bytes, const caf::node_id& node) {
  byte_serializer{nullptr, bytes}(node);
}

inline bool read_node(std::span<const std::byte> bytes, caf::node_id& node) {
  return !source_of(bytes)(node);
}

inline bool read_handle(std::span<const std::byte> bytes, caf::actor_id& id, caf::node_id& node) {
  return !source_of(bytes)(id, node);
}

/// A `Base` that does what CAF's `Binary` does, apart from floating-point numbers. CAF's binary
/// classes are final, so this wraps a `Binary`.
template <class Base, class Binary>
class exact final : public Base {
public:
  template <class Context, class Bytes>
  exact(Context&& context, Bytes&& bytes) : Base{context}, binary{context, bytes} {}

  // clang-format off
  caf::error begin_object(std::uint16_t& type, std::string& name) override { return binary.begin_object(type, name); }
  caf::error end_object() override { return {}; }
  caf::error begin_sequence(std::size_t& size) override { return binary.begin_sequence(size); }
  caf::error end_sequence() override { return {}; }
  caf::error apply_raw(std::size_t bytes, void* data) override { return binary.apply_raw(bytes, data); }

  Binary binary;

private:
  caf::error apply_impl(std::int8_t& x) override { return binary.apply(x); }
  caf::error apply_impl(std::uint8_t& x) override { return binary.apply(x); }
  caf::error apply_impl(std::int16_t& x) override { return binary.apply(x); }
  caf::error apply_impl(std::uint16_t& x) override { return binary.apply(x); }
  caf::error apply_impl(std::int32_t& x) override { return binary.apply(x); }
  caf::error apply_impl(std::uint32_t& x) override { return binary.apply(x); }
  caf::error apply_impl(std::int64_t& x) override { return binary.apply(x); }
  caf::error apply_impl(std::uint64_t& x) override { return binary.apply(x); }
  caf::error apply_impl(std::string& x) override { return binary.apply(x); }
  caf::error apply_impl(std::u16string& x) override { return binary.apply(x); }
  caf::error apply_impl(std::u32string& x) override { return binary.apply(x); }
  caf::error apply_impl(float& x) override { return apply_raw(value_bytes<float>, &x); }
  caf::error apply_impl(double& x) override { return apply_raw(value_bytes<double>, &x); }
  caf::error apply_impl(long double& x) override { return apply_raw(value_bytes<long double>, &x); }
  // clang-format on
};

template <class... Types>
constexpr auto sizes_by_number() noexcept {
  std::array<std::uint8_t, caf::type_nrs> sizes{};
  ((sizes[caf::type_nr<Types>::value] = sizeof(Types)), ...);
  return sizes;
}

/// Numbers and atoms travel as their bytes, which spares each a serialiser. Other types have 0.
inline constexpr auto plain_sizes =
    sizes_by_number<std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t,
                    std::uint16_t, std::uint32_t, std::uint64_t, float, double, caf::atom_value>();

class value_writer {
public:
  /// Writes the types.
  value_writer(caf::actor_system& system, const content& values, std::vector<std::byte>& bytes)
      : system_{system}, values_{values}, bytes_{bytes} {
    put(bytes, static_cast<std::uint16_t>(values.size()));
    for (std::size_t i = 0; i < values.size(); ++i) {
      const caf::rtti_pair type = values.type(i);
      put(bytes, static_cast<std::uint8_t>(type.first));
      if (type.first == 0)
        write_name(type);
    }
  }

  template <class T>
  bool holds(std::size_t index) const noexcept {
    return values_.type_nr(index) == caf::type_nr<T>::value;
  }

  const void* at(std::size_t index) const noexcept { return values_.get(index); }

  void write(std::size_t index) {
    if (const std::size_t size = plain_sizes[values_.type_nr(index)]) {
      const auto* const first = static_cast<const std::byte*>(at(index));
      bytes_.insert(bytes_.end(), first, first + size);
      return;
    }
    const std::size_t start = bytes_.size();
    exact<caf::serializer, byte_serializer> sink{system_, bytes_};
    if (const caf::error failure = values_.save(index, sink))
      throw std::runtime_error{"CAF cannot serialise it: " + system_.render(failure)};
    find_handles(start);
  }

  /// Where handles may have been written.
  std::span<const std::size_t> handles() const noexcept { return handles_; }

private:
  void write_name(const caf::rtti_pair& type) {
    const std::string& name = system_.types().portable_name(type);
    if (name == system_.types().default_type_name())
      throw std::runtime_error{fmt::format(
          "its type {} has not been added to the sender's configuration by add_message_type",
          type_name(*type.second))};
    put(bytes_, static_cast<std::uint16_t>(name.size()));
    const auto text = std::as_bytes(std::span{name});
    bytes_.insert(bytes_.end(), text.begin(), text.end());
  }

  /// This CAF does not tell a serialiser of handles. Each is an id and then a node id, which starts
  /// with a fixed word. Other bytes that look the same only pin an actor for a moment.
  void find_handles(std::size_t from) {
    if (bytes_.size() - from <= 2 * sizeof(std::uint64_t)) [[likely]]
      return;
    const std::uint64_t word = caf::detail::to_network_order(
        static_cast<std::uint64_t>(caf::node_id::default_data::class_id));
    for (from += sizeof(caf::actor_id); from < bytes_.size(); ++from) {
      const void* const found = ::memmem(&bytes_[from], bytes_.size() - from, &word, sizeof word);
      if (found == nullptr)
        return;
      from = static_cast<std::size_t>(static_cast<const std::byte*>(found) - bytes_.data());
      handles_.push_back(from - sizeof(caf::actor_id));
    }
  }

  caf::actor_system& system_;
  const content& values_;
  std::vector<std::byte>& bytes_;
  std::vector<std::size_t> handles_;
};

/// A mailbox element that holds its values itself, which takes half the allocations of a message.
class received_element final : public caf::mailbox_element, public caf::type_erased_tuple {
public:
  explicit received_element(receipt on_read) noexcept : on_read_{std::move(on_read)} {}

  static void* operator new(std::size_t bytes);
  static void operator delete(void* memory) noexcept;

  void append(caf::type_erased_value_ptr value) {
    token_ = caf::add_to_type_token(token_, value->type().first);
    values_.push_back(std::move(value));
  }

  caf::type_erased_tuple& content() override { return *this; }
  const caf::type_erased_tuple& content() const override { return *this; }

  caf::message move_content_to_message() override {
    caf::message whole = message_of([&](std::size_t i) { return std::move(values_[i]); });
    values_.clear();
    token_ = caf::make_type_token();
    return whole;
  }

  caf::message copy_content_to_message() const override {
    return message_of([&](std::size_t i) { return copy(i); });
  }

  using type_erased_tuple::load;
  using type_erased_tuple::save;
  using type_erased_tuple::stringify;

  // clang-format off
  std::size_t size() const noexcept override { return values_.size(); }
  std::uint32_t type_token() const noexcept override { return token_; }
  caf::rtti_pair type(std::size_t i) const noexcept override { return values_[i]->type(); }
  const void* get(std::size_t i) const noexcept override { return values_[i]->get(); }
  void* get_mutable(std::size_t i) override { return values_[i]->get_mutable(); }
  caf::type_erased_value_ptr copy(std::size_t i) const override { return values_[i]->copy(); }
  std::string stringify(std::size_t i) const override { return values_[i]->stringify(); }
  caf::error load(std::size_t i, caf::deserializer& source) override { return values_[i]->load(source); }
  caf::error save(std::size_t i, caf::serializer& sink) const override { return values_[i]->save(sink); }
  // clang-format on

private:
  template <class Value>
  caf::message message_of(Value value) const {
    auto data = caf::make_counted<caf::detail::dynamic_message_data>();
    for (std::size_t i = 0; i < values_.size(); ++i)
      data->append(value(i));
    return caf::message{caf::message::data_ptr{std::move(data)}};
  }

  absl::InlinedVector<caf::type_erased_value_ptr, 4> values_;
  std::uint32_t token_ = caf::make_type_token();
  receipt on_read_;
};

union element_memory {
  element_memory* next;
  alignas(received_element) std::array<std::byte, sizeof(received_element)> bytes;
};

inline void* received_element::operator new(std::size_t /*bytes*/) {
  return drivers::thread_free_list<element_memory>::take();
}

inline void received_element::operator delete(void* memory) noexcept {
  drivers::thread_free_list<element_memory>::give(new (memory) element_memory);
}

template <class... Values>
caf::mailbox_element_ptr element_of(receipt on_read, Values... values) {
  auto* const made = new received_element{std::move(on_read)};
  caf::mailbox_element_ptr element{made};
  (made->append(caf::make_type_erased_value<Values>(std::move(values))), ...);
  return element;
}

class value_reader {
public:
  /// Takes the types off `bytes`.
  value_reader(caf::actor_system& system, caf::proxy_registry& proxies,
               std::span<const std::byte>& bytes, receipt on_read)
      : system_{system}, proxies_{proxies}, values_{new received_element{std::move(on_read)}},
        element_{values_} {
    for (auto count = take<std::uint16_t>(bytes); count != 0; --count)
      values_->append(make_value(system.types(), bytes));
  }

  /// Moves to the next value; null after the last.
  void* next() {
    if (++index_ == values_->size())
      return nullptr;
    number_ = values_->type(index_).first;
    return values_->get_mutable(index_);
  }

  template <class T>
  bool holds() const noexcept {
    return number_ == caf::type_nr<T>::value;
  }

  void read(std::span<const std::byte>& bytes) {
    if (const std::size_t size = plain_sizes[number_]) {
      std::memcpy(values_->get_mutable(index_), take_bytes(bytes, size).data(), size);
      return;
    }
    caf::scoped_execution_unit context{&system_};
    context.proxy_registry_ptr(&proxies_);
    exact<caf::deserializer, caf::binary_deserializer> source{&context, caf_bytes(bytes)};
    if (const caf::error failure = values_->load(index_, source))
      throw std::runtime_error{"CAF cannot deserialise it: " + system_.render(failure)};
    bytes = bytes.last(source.binary.remaining());
  }

  caf::mailbox_element_ptr finish() { return std::move(element_); }

private:
  static caf::type_erased_value_ptr make_value(const caf::uniform_type_info_map& types,
                                               std::span<const std::byte>& bytes) {
    const auto number = take<std::uint8_t>(bytes);
    if (number >= caf::type_nrs)
      throw std::runtime_error{fmt::format("CAF has no type {}", number)};
    if (number != 0)
      return types.make_value(number);
    const auto text = take_bytes(bytes, take<std::uint16_t>(bytes));
    const std::string name{reinterpret_cast<const char*>(text.data()), text.size()};
    if (auto made = types.make_value(name))
      return made;
    throw std::runtime_error{fmt::format(
        "its type {:?} has not been added to the receiver's configuration by add_message_type",
        name)};
  }

  caf::actor_system& system_;
  caf::proxy_registry& proxies_;
  received_element* values_;
  caf::mailbox_element_ptr element_; ///< Owns `values_`.
  std::size_t index_ = ~std::size_t{0};
  std::uint16_t number_ = 0; ///< CAF's number for the type of the value at `index_`.
};

} // namespace troupe::actors::seam
