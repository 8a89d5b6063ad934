#pragma once

namespace troupe::protocols {

/// An element's place in one `chain`.
template <class T>
struct chain_hook {
  T* previous = nullptr;
  T* next = nullptr;
};

/// A queue of elements that it does not own, linked through the hook that `HookOf` finds. Elements
/// never point back at it, so it can live in a flat hash map, which moves its values.
template <class T, class HookOf>
class chain {
public:
  bool empty() const noexcept { return first_ == nullptr; }

  T* front() const noexcept { return first_; }

  static T* after(T& element, HookOf hook = {}) noexcept { return hook(element).next; }

  void push_back(T& element, HookOf hook = {}) noexcept {
    hook(element) = {last_, nullptr};
    (last_ != nullptr ? hook(*last_).next : first_) = &element;
    last_ = &element;
  }

  void pop_front(HookOf hook = {}) noexcept { restart_at(hook(*first_).next, hook); }

  /// Drops the elements before `first`, or all if that is null, without touching them.
  void restart_at(T* first, HookOf hook = {}) noexcept {
    first_ = first;
    (first_ != nullptr ? hook(*first_).previous : last_) = nullptr;
  }

  void erase(T& element, HookOf hook = {}) noexcept {
    const auto [previous, next] = hook(element);
    (previous != nullptr ? hook(*previous).next : first_) = next;
    (next != nullptr ? hook(*next).previous : last_) = previous;
  }

private:
  T* first_ = nullptr;
  T* last_ = nullptr;
};

} // namespace troupe::protocols
