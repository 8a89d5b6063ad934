#include "actors/runtime/caf_codec.hpp"

#include <stdexcept>

#include <absl/cleanup/cleanup.h>
#include <caf/actor_registry.hpp>
#include <caf/binary_deserializer.hpp>
#include <caf/binary_serializer.hpp>
#include <caf/proxy_registry.hpp>

#ifdef CAF_VERSION_MAJOR
#include "actors/runtime/caf_codec_1.hpp"
#else
#include "actors/runtime/caf_codec_0.hpp"
#endif

namespace troupe::actors::seam {
namespace {

using protocols::attachment_kind;

// A buffer can lie deep inside a user's type, so its `inspect` finds the message through these.
[[gnu::tls_model("initial-exec")]] constinit thread_local packed* being_packed = nullptr;
[[gnu::tls_model("initial-exec")]] constinit thread_local std::span<attachment>* being_unpacked =
    nullptr;

/// Has `slot` point to `value` for the length of a scope.
template <class T>
class scoped_pointer {
public:
  scoped_pointer(T*& slot, T& value) noexcept : slot_{slot}, before_{std::exchange(slot, &value)} {}
  scoped_pointer(const scoped_pointer&) = delete;
  scoped_pointer& operator=(const scoped_pointer&) = delete;
  ~scoped_pointer() { slot_ = before_; }

private:
  T*& slot_;
  T* before_;
};

bool attach(packed& to, attachment_kind kind, std::span<const std::byte> bytes) {
  if (bytes.size() < protocols::least_attachment_bytes ||
      to.attachments.size() == protocols::max_attachments)
    return false;
  to.attachments.push_back({kind, bytes});
  return true;
}

template <class Run>
bool take_attachment(Run& into) {
  if (being_unpacked == nullptr || being_unpacked->empty() ||
      !std::holds_alternative<Run>(being_unpacked->front()))
    return false;
  into = std::get<Run>(std::move(being_unpacked->front()));
  *being_unpacked = being_unpacked->subspan(1);
  return true;
}

/// Stands for the length of a string or a byte vector that is attached.
constexpr std::uint64_t attached = ~std::uint64_t{0};

template <class Run>
void pack_run(const void* value, attachment_kind kind, packed& into) {
  const auto bytes = std::as_bytes(std::span{*static_cast<const Run*>(value)});
  if (attach(into, kind, bytes))
    return put(into.bytes, attached);
  put<std::uint64_t>(into.bytes, bytes.size());
  into.bytes.insert(into.bytes.end(), bytes.begin(), bytes.end());
}

template <class Run>
void unpack_run(void* value, std::span<const std::byte>& rest) {
  Run& run = *static_cast<Run*>(value);
  const auto length = take<std::uint64_t>(rest);
  if (length != attached) {
    const auto* const first = reinterpret_cast<const typename Run::value_type*>(rest.data());
    run.assign(first, first + take_bytes(rest, length).size());
  } else if (!take_attachment(run)) {
    throw std::runtime_error{"it lacks an attachment"};
  }
}

/// Returns false if an actor of this system is not in its registry, where CAF has just put it.
bool pack_once(caf::actor_system& system, const content& values, packed& into) {
  const scoped_pointer<packed> for_buffers{being_packed, into};
  value_writer writer{system, values, into.bytes};
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (writer.holds<std::string>(i))
      pack_run<std::string>(writer.at(i), attachment_kind::text, into);
    else if (writer.holds<byte_vector>(i))
      pack_run<byte_vector>(writer.at(i), attachment_kind::bytes, into);
    else
      writer.write(i);
  }
  bool found = true;
  for (const std::size_t offset : writer.handles()) {
    packed::mention handle{};
    if (!read_handle(std::span{into.bytes}.subspan(offset), handle.id, handle.node) || !handle.node)
      continue;
    if (handle.node == system.node()) {
      handle.actor = system.registry().get<caf::strong_actor_ptr>(handle.id);
      found = found && handle.actor != nullptr;
    }
    into.handles.push_back(std::move(handle));
  }
  return found;
}

} // namespace

void pack(caf::actor_system& system, const content& values, packed& into) {
  const std::array start{into.bytes.size(), into.attachments.size(), into.handles.size()};
  if (pack_once(system, values, into))
    return;
  // The actor has ended, or the lane has released an earlier entry for it at this very moment.
  into.bytes.resize(start[0]);
  into.attachments.resize(start[1]);
  into.handles.resize(start[2]);
  pack_once(system, values, into);
}

/// CAF asks a proxy registry for foreign handles. `proxies` is emptied after each message.
struct unpacker::state final : caf::proxy_registry::backend {
  explicit state(caf::actor_system& host) : system{host}, proxies{host, *this} {}

  caf::strong_actor_ptr make_proxy(caf::node_id node, caf::actor_id id) override {
    asked = true;
    return node ? (*find)(node, id) : nullptr;
  }

  void set_last_hop(caf::node_id* /*hop*/) override {}

  caf::actor_system& system;
  caf::proxy_registry proxies;
  const resolver* find = nullptr;
  bool asked = false;
};

unpacker::unpacker(caf::actor_system& system) : state_{std::make_unique<state>(system)} {}

unpacker::~unpacker() = default;

caf::mailbox_element_ptr unpacker::unpack(std::span<const std::byte> bytes,
                                          std::span<attachment>& attachments, resolver find,
                                          receipt on_read) {
  const scoped_pointer<std::span<attachment>> for_buffers{being_unpacked, attachments};
  const absl::Cleanup afterwards = [&] {
    if (std::exchange(state_->asked, false))
      state_->proxies.clear();
  };
  state_->find = &find;
  value_reader reader{state_->system, state_->proxies, bytes, std::move(on_read)};
  while (void* const value = reader.next()) {
    if (reader.holds<std::string>())
      unpack_run<std::string>(value, bytes);
    else if (reader.holds<byte_vector>())
      unpack_run<byte_vector>(value, bytes);
    else
      reader.read(bytes);
  }
  if (!bytes.empty())
    throw std::runtime_error{"the two nodes define one of its types differently"};
  return reader.finish();
}

caf::mailbox_element_ptr make_counted_element(receipt on_read, std::int32_t source,
                                              std::uint64_t tag, buffer data) {
  return element_of(std::move(on_read), source, tag, std::move(data));
}

std::vector<std::byte> save_node(const caf::node_id& node) {
  std::vector<std::byte> bytes;
  write_node(bytes, node);
  return bytes;
}

caf::node_id load_node(std::span<const std::byte> bytes) {
  caf::node_id node;
  return read_node(bytes, node) ? node : caf::node_id{};
}

} // namespace troupe::actors::seam

namespace troupe::detail {

buffer_stand_in stand_in_for(const buffer& bytes) {
  actors::seam::packed* const message = actors::seam::being_packed;
  if (message == nullptr ||
      !actors::seam::attach(*message, protocols::attachment_kind::buffer, bytes))
    return {
        false,
        {reinterpret_cast<const char*>(bytes.begin()), reinterpret_cast<const char*>(bytes.end())}};
  message->attachments.back().shared = bytes;
  return {true};
}

bool restore(buffer& bytes, buffer_stand_in&& from) {
  if (from.beside)
    return actors::seam::take_attachment(bytes);
  bytes = buffer{std::move(from.bytes)};
  return true;
}

} // namespace troupe::detail
