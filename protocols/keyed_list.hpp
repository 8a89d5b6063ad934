#pragma once

#include <functional>
#include <list>
#include <optional>

#include <absl/container/flat_hash_map.h>

namespace troupe::protocols {

/// A queue from which any element can be taken by its key, in constant time on average. Most queues
/// only ever lose their front, so the keys are not hashed until the first such search.
template <class T, auto KeyOf = std::identity{}>
class keyed_list {
public:
  using key = std::remove_cvref_t<std::invoke_result_t<decltype(KeyOf), const T&>>;
  using iterator = typename std::list<T>::iterator;

  bool empty() const noexcept { return all_.empty(); }
  std::size_t size() const noexcept { return all_.size(); }

  // Nothing may change an element's key.
  iterator begin() noexcept { return all_.begin(); }
  iterator end() noexcept { return all_.end(); }
  auto begin() const noexcept { return all_.begin(); }
  auto end() const noexcept { return all_.end(); }
  T& front() noexcept { return all_.front(); }
  T& back() noexcept { return all_.back(); }

  void insert(iterator before, T element) {
    const auto place = all_.insert(before, std::move(element));
    if (is_indexed_)
      index_.try_emplace(key_of(*place), place);
  }

  void push_back(T element) { insert(end(), std::move(element)); }
  T pop_front() { return take_at(begin()); }
  T pop_back() { return take_at(std::prev(end())); }

  /// No two elements may have had that key at once.
  std::optional<T> take(const key& wanted) {
    if (empty())
      return std::nullopt;
    if (key_of(front()) == wanted)
      return pop_front();
    if (!is_indexed_)
      for (auto each = begin(); each != end(); ++each)
        index_.try_emplace(key_of(*each), each);
    is_indexed_ = true;
    const auto found = index_.find(wanted);
    return found != index_.end() ? std::optional{take_at(found->second)} : std::nullopt;
  }

  template <class Test>
  void erase_if(Test is_unwanted) {
    for (auto each = begin(); each != end();)
      if (const auto place = each++; is_unwanted(*place))
        take_at(place);
  }

private:
  static key key_of(const T& element) { return std::invoke(KeyOf, element); }

  T take_at(iterator place) {
    if (!index_.empty())
      index_.erase(key_of(*place));
    T element = std::move(*place);
    all_.erase(place);
    is_indexed_ = is_indexed_ && !empty();
    return element;
  }

  std::list<T> all_;
  absl::flat_hash_map<key, iterator> index_;
  bool is_indexed_ = false;
};

} // namespace troupe::protocols
