#include "drivers/gpu/gpu.hpp"

#include <dlfcn.h>

#include <bit>
#include <filesystem>
#include <functional>
#include <variant>

#include <fmt/format.h>
#include <troupe/error.hpp>

#include "drivers/service_thread.hpp"
#include "protocols/copy.hpp"

namespace troupe::drivers {
namespace {

constexpr const char* entry_name = "troupe_make_gpu_runtime";

/// Returns the runtime's GPUs, or else why it has none.
std::variant<std::shared_ptr<gpu>, std::string> start_runtime(void* entry,
                                                              const std::string& owner) {
  std::shared_ptr<gpu_runtime> runtime{
      reinterpret_cast<decltype(&troupe_make_gpu_runtime)>(entry)(gpu_runtime::version)};
  if (runtime == nullptr)
    return fmt::format("{} is of another version of Troupe", owner);
  try {
    if (auto made = std::make_shared<gpu>(std::move(runtime)); made->devices() != 0)
      return made;
    return "it finds no device";
  } catch (const gpu_failure& failure) {
    return failure.what();
  }
}

std::variant<std::shared_ptr<gpu>, std::string> load_runtime(const std::filesystem::path& library) {
  if (std::error_code hidden; !exists(library, hidden))
    return "Troupe was built without it";
  void* const handle = ::dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const entry = handle != nullptr ? ::dlsym(handle, entry_name) : nullptr;
  if (entry == nullptr)
    return ::dlerror();
  return start_runtime(entry, library);
}

/// The runtimes lie beside this library, unless one has been linked into the program.
std::variant<std::shared_ptr<gpu>, std::string> load_either_runtime() {
  const signals_blocked for_its_threads;
  if (void* const linked = ::dlsym(RTLD_DEFAULT, entry_name))
    return start_runtime(linked, "the program's GPU runtime");
  Dl_info own{};
  ::dladdr(reinterpret_cast<void*>(&load_either_runtime), &own);
  const auto folder = std::filesystem::path{own.dli_fname}.parent_path();
  auto cuda = load_runtime(folder / "libtroupe_cuda.so");
  if (cuda.index() == 0)
    return cuda;
  auto hip = load_runtime(folder / "libtroupe_hip.so");
  if (hip.index() == 0)
    return hip;
  return fmt::format("this machine has no GPU that Troupe can use (CUDA: {}; HIP: {})",
                     std::get<1>(cuda), std::get<1>(hip));
}

} // namespace

const std::shared_ptr<gpu>& gpu::installed() {
  // Never destroyed, since at exit the runtime may have gone first.
  static const auto* const loaded = new auto{load_either_runtime()};
  if (const auto* const why = std::get_if<std::string>(loaded))
    throw error{errc::gpu_failed, *why};
  return std::get<0>(*loaded);
}

std::string gpu::likely_bus_address(int local_rank) noexcept try {
  gpu_runtime& runtime = installed()->runtime();
  const int current = runtime.current_device();
  return runtime.bus_address(current != 0 ? current : local_rank % installed()->devices());
} catch (const std::exception&) {
  return {};
}

bool gpu::may_export_dma_bufs() noexcept try {
  return installed()->runtime().exports_dma_bufs(0);
} catch (const error&) {
  return true;
}

template <class Undo>
gpu::handle gpu::own(void* made, int device, Undo undo) const {
  return {made, [runtime = runtime_, device, undo](void* unused) {
            try {
              const device_scope on{*runtime, device};
              std::invoke(undo, *runtime, unused);
            } catch (const gpu_failure&) {
              // The device has gone, and all that was on it.
            }
          }};
}

gpu::handle gpu::allocate(int device, bool pinned, std::size_t bytes) const {
  const device_scope on{*runtime_, device};
  void* const memory = runtime_->allocate(pinned, bytes);
  if (memory == nullptr)
    return nullptr;
  return own(memory, device,
             [pinned](gpu_runtime& runtime, void* unused) { runtime.free(pinned, unused); });
}

gpu::handle gpu::make_stream(int device) const {
  const device_scope on{*runtime_, device};
  return own(runtime_->make_stream(), device, &gpu_runtime::destroy_stream);
}

void* gpu::own_stream(int device) {
  const std::lock_guard lock{tasks_mutex_};
  handle& stream = own_streams_[device];
  if (stream == nullptr)
    stream = make_stream(device);
  return stream.get();
}

gpu::handle gpu::borrow(int device, bool pinned, std::size_t bytes) {
  constexpr std::size_t least = 4096;
  std::unique_lock tasks{tasks_mutex_};
  kept_.remove_if([&](const kept_memory& each) { return has_happened(each.device, each.event); });
  tasks.unlock();
  const pool_key key{device, pinned, std::bit_ceil(std::max(bytes, least))};
  std::unique_lock lock{pool_->mutex};
  auto found = pool_->idle.extract(key);
  lock.unlock();
  handle block = found ? std::move(found.mapped()) : allocate(device, pinned, std::get<2>(key));
  if (block == nullptr) {
    lock.lock();
    pool_->idle.clear();
    lock.unlock();
    block = allocate(device, pinned, std::get<2>(key));
  }
  if (block == nullptr)
    throw gpu_failure{pinned ? "out of pinned memory" : "out of device memory"};
  return {block.get(), [home = pool_, key, block](void* /*memory*/) mutable {
            const std::lock_guard returning{home->mutex};
            home->idle.emplace(key, std::move(block));
          }};
}

void gpu::keep_until(int device, handle event, std::vector<handle> memory) {
  const std::lock_guard lock{tasks_mutex_};
  kept_.push_back({device, std::move(event), std::move(memory)});
}

void gpu::require_running(void* stream) const {
  if (runtime_->is_capturing(stream))
    throw gpu_failure{"the stream is being captured into a graph, where nothing can wait for it"};
}

gpu::handle gpu::record(void* stream) const {
  const int device = runtime_->current_device();
  const device_scope on{*runtime_, device};
  return own(runtime_->record(stream), device, &gpu_runtime::destroy_event);
}

bool gpu::has_happened(int device, const handle& event) const {
  const device_scope on{*runtime_, device};
  return runtime_->has_happened(event.get());
}

gpu::handle gpu::open(int device, const gpu_runtime::ipc_handle& block) const {
  const device_scope on{*runtime_, device};
  void* const opened = runtime_->open(block);
  return opened != nullptr ? own(opened, device, &gpu_runtime::close) : nullptr;
}

/// A kernel cannot reach `host`, so strided data goes through pinned memory.
void gpu::copy_now(int device, std::byte* base, const copies::pattern& form, std::uint64_t offset,
                   std::span<std::byte> host, bool to_host) {
  constexpr std::size_t pinned_bytes = 256 << 10;
  const std::lock_guard lock{staging_mutex_};
  if (!staging_.contains(device))
    staging_.emplace(device, staging_area{make_stream(device)});
  auto& [stream, pinned] = staging_.at(device);
  const copies::pattern dense = form.packed();
  const copies::traversal way =
      to_host ? copies::traversal{form, dense} : copies::traversal{dense, form};
  const device_scope on{*runtime_, device};
  while (!host.empty()) {
    const std::size_t most = std::max<std::size_t>(way.run(), pinned_bytes);
    copies::box part = way.box_at(offset, offset + std::min(host.size(), most));
    (to_host ? part.to : part.from) = 0;
    const bool is_direct = part.bytes() == part.run;
    if (!is_direct && pinned == nullptr &&
        (pinned = allocate(device, true, pinned_bytes)) == nullptr)
      throw gpu_failure{"out of pinned memory"};
    std::byte* const near = is_direct ? host.data() : static_cast<std::byte*>(pinned.get());
    if (!is_direct && !to_host)
      protocols::copy_bytes(near, host.data(), part.bytes());
    runtime_->enqueue(stream.get(), {to_host ? near : base, to_host ? base : near, part});
    runtime_->await(record(stream.get()).get());
    if (!is_direct && to_host)
      protocols::copy_bytes(host.data(), near, part.bytes());
    host = host.subspan(part.bytes());
    offset += part.bytes();
  }
}

} // namespace troupe::drivers
