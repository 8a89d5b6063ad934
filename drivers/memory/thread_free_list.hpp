#pragma once

#include <cstddef>
#include <utility>

namespace troupe::drivers {

/// The `T`s that a thread has freed, linked by their `next`. A burst needs more of them at once
/// than the allocator keeps at hand.
template <class T>
class thread_free_list {
public:
  static T* take() {
    if (mine.first == nullptr) [[unlikely]]
      return make();
    ++mine.room;
    return std::exchange(mine.first, static_cast<T*>(mine.first->next));
  }

  static void give(T* used) noexcept {
    if (mine.room == 0) [[unlikely]] {
      delete used;
      return;
    }
    used->next = std::exchange(mine.first, used);
    --mine.room;
  }

private:
  static constexpr std::size_t most = 512;

  /// Plain data, so that reaching it needs no check for construction, and is safe as a thread ends.
  struct list {
    T* first;
    std::size_t room;
    bool opened;
  };

  struct keeper {
    ~keeper() {
      for (mine.room = 0; mine.first != nullptr;)
        delete std::exchange(mine.first, static_cast<T*>(mine.first->next));
    }
  };

  [[gnu::noinline]] static T* make() {
    if (!std::exchange(mine.opened, true)) {
      thread_local const keeper until_exit;
      mine.room = most;
    }
    return new T;
  }

  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local list mine{};
};

} // namespace troupe::drivers
