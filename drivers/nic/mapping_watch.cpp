#include "drivers/nic/mapping_watch.hpp"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <limits>

#include "drivers/service_thread.hpp"

namespace troupe::drivers {
namespace {

std::uint64_t page_bytes() noexcept {
  return static_cast<std::uint64_t>(::getpagesize());
}

uffdio_range range_of(const page_range& pages) noexcept {
  return {pages.first, pages.last - pages.first};
}

} // namespace

page_range page_range::around(std::span<const std::byte> memory) noexcept {
  const auto start = reinterpret_cast<std::uint64_t>(memory.data());
  const std::uint64_t page = page_bytes();
  return {start / page * page, (start + memory.size() + page - 1) / page * page};
}

std::shared_ptr<mapping_watch> mapping_watch::start() {
  // No fault is ever trapped, so the mode that needs no privilege will do. It is
  // UFFD_USER_MODE_ONLY, which Linux and its headers have from 5.11 on.
  constexpr int user_mode_only = 1;
  const auto open = [](int mode) {
    return static_cast<int>(::syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | mode));
  };
  const int opened = open(user_mode_only);
  descriptor events{checked(opened < 0 && errno == EINVAL ? open(0) : opened, "userfaultfd")};
  uffdio_api wanted{
      UFFD_API, UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP, 0};
  checked(::ioctl(events.get(), UFFDIO_API, &wanted), "userfaultfd's events");
  if ((wanted.features & UFFD_FEATURE_PAGEFAULT_FLAG_WP) == 0)
    throw std::system_error{ENOTSUP, std::generic_category(), "userfaultfd's write protection"};
  return std::make_shared<mapping_watch>(std::move(events));
}

mapping_watch::mapping_watch(descriptor events)
    : events_{std::move(events)}, page_map_{checked(
                                      ::open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC), "open")},
      thread_{start_service_thread("troupe.mappings", [this] { run(); })} {}

mapping_watch::~mapping_watch() {
  stop_.ring();
  thread_.join();
}

/// For write protection, which is never turned on: only the events are wanted.
bool mapping_watch::subscribe(const page_range& pages) const noexcept {
  uffdio_register request{range_of(pages), UFFDIO_REGISTER_MODE_WP, 0};
  return ::ioctl(events_.get(), UFFDIO_REGISTER, &request) == 0;
}

void mapping_watch::unsubscribe(const page_range& pages) const noexcept {
  // Subscribing fails if the addresses have passed to another watcher, who must keep them.
  if (const uffdio_range range = range_of(pages); pages.first < pages.last && subscribe(pages))
    ::ioctl(events_.get(), UFFDIO_UNREGISTER, &range);
}

bool mapping_watch::watch(const page_range& pages) {
  if (!subscribe(pages))
    return false;
  watched_.insert(pages);
  return true;
}

void mapping_watch::unwatch(const page_range& pages) noexcept {
  watched_.erase(watched_.find(pages));
  page_range rest = pages;
  for (const page_range& other : watched_) {
    if (rest.first < rest.last && other.overlaps(rest)) {
      unsubscribe({rest.first, other.first});
      rest.first = other.last;
    }
  }
  unsubscribe(rest);
}

bool mapping_watch::is_anonymous(const page_range& pages) const noexcept {
  constexpr std::uint64_t present = 1ULL << 63;
  constexpr std::uint64_t of_a_file = 1ULL << 61;
  std::array<std::uint64_t, 512> buffer{};
  const std::uint64_t last = pages.last / page_bytes();
  for (std::uint64_t page = pages.first / page_bytes(); page < last; page += buffer.size()) {
    const auto entries = std::span{buffer}.first(std::min(buffer.size(), last - page));
    if (::pread(page_map_.get(), entries.data(), entries.size_bytes(),
                static_cast<off_t>(page * sizeof page)) != std::ssize(std::as_bytes(entries)) ||
        !std::ranges::all_of(
            entries, [](std::uint64_t each) { return (each & (present | of_a_file)) == present; }))
      return false;
  }
  return true;
}

/// The kernel frees addresses before it queues the event, so another thread can be using them anew
/// by then. Until the event has been read, it answers a request to fill a page with EAGAIN. For a
/// page that is there, the request does nothing else.
bool mapping_watch::is_settled(const page_range& pages) const noexcept {
  uffdio_zeropage request{{pages.first, page_bytes()}, UFFDIO_ZEROPAGE_MODE_DONTWAKE, 0};
  return ::ioctl(events_.get(), UFFDIO_ZEROPAGE, &request) != 0 && errno == EEXIST;
}

std::span<const page_range>
mapping_watch::changes_since(std::uint64_t& seen,
                             std::array<page_range, remembered>& out) noexcept {
  const std::lock_guard lock{mutex_};
  std::size_t count = 0;
  if (changes() - seen > remembered) {
    out[count++] = {0, std::numeric_limits<std::uint64_t>::max()};
    seen = changes();
  }
  for (; seen < changes(); ++seen)
    out.at(count++) = recent_[seen % remembered];
  return std::span{out}.first(count);
}

void mapping_watch::note(const page_range& pages) noexcept {
  recent_[count_++ % remembered] = pages;
}

void mapping_watch::run() noexcept {
  std::array<pollfd, 2> awaited{{{events_.get(), POLLIN, 0}, {stop_.get(), POLLIN, 0}}};
  while (awaited[1].revents == 0) {
    ::poll(awaited.data(), awaited.size(), -1);
    const std::lock_guard lock{mutex_};
    // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): it is non-blocking.
    for (uffd_msg event{}; ::read(events_.get(), &event, sizeof event) == sizeof event;) {
      if (event.event != UFFD_EVENT_REMAP) {
        note({event.arg.remove.start, event.arg.remove.end});
        continue;
      }
      // The subscription has moved with the pages, to where nobody would end it.
      const auto [from, to, bytes] = event.arg.remap;
      unsubscribe({to, to + bytes});
      note({from, from + bytes});
      note({to, to + bytes});
    }
  }
}

} // namespace troupe::drivers
