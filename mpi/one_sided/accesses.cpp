// Puts, gets and accumulates. One block of a window goes by the engine's own put or get, and all
// else as an order to the target, unless update.hpp applies.

#include "implementations.hpp"
#include "mpi/collectives/operators.hpp"
#include "mpi/datatypes/packing.hpp"
#include "mpi/one_sided/plain_accesses.hpp"
#include "mpi/point_to_point/operation.hpp"

namespace troupe::mpi {
namespace {

using action = window_order::action;

bool is_comparable(const datatype& type) noexcept {
  const family is = type.element != nullptr ? type.element->is : family::derived;
  return type.is_predefined && (is == family::signed_integer || is == family::unsigned_integer ||
                                is == family::logical || is == family::byte);
}

/// One access, once its target has been checked. It holds the window's mutex.
class window_access {
public:
  window_access(window& through, const target_data& where)
      : lock_{through.mutex}, window_{through}, origin_{through.origin_for(where.rank)},
        type_{find<datatype>(where.type)}, map_{type_.items(where.count)}, offset_{product_of(
                                                                               where.displacement,
                                                                               origin_.part.unit)} {
    if (!through.begin_access(origin_))
      refuse(MPI_ERR_RMA_SYNC, "no fence, lock or start has opened an epoch for its target");
    if (where.displacement < 0)
      refuse(MPI_ERR_DISP, "the displacement is {}", where.displacement);
    if (!is_dynamic() && map_.size() != 0 &&
        (sum_of(offset_, map_.lower()) < 0 || sum_of(offset_, map_.upper()) > origin_.part.size))
      refuse(MPI_ERR_RMA_RANGE,
             "it reaches the bytes from {} to {}, but rank {} has {} in the window",
             offset_ + map_.lower(), offset_ + map_.upper(), where.rank, origin_.part.size);
  }

  /// With `lends`, it may return the request that it would keep.
  request put(const layout& from, bool lends) {
    require_room(from.size(), map_.size());
    if (from.size() == 0)
      return {};
    if (origin_.mapped != nullptr)
      copy_between(from, map_.at(origin_.mapped + offset_), from.size());
    else if (!is_direct())
      send_in_pieces(MPI_REPLACE, from, nullptr, from.size());
    else if (from.contiguous())
      return keep(ranks().put(origin_.part.key, start(), from.block_at(0)), lends);
    else
      return keep(ranks().put(origin_.part.key, start(), from), lends);
    return {};
  }

  request get(const layout& into, bool lends) {
    require_room(map_.size(), into.size());
    if (map_.size() == 0)
      return {};
    if (origin_.mapped != nullptr) {
      copy_between(map_.at(origin_.mapped + offset_), into, map_.size());
    } else if (is_direct() && into.contiguous()) {
      return keep(ranks().get(origin_.part.key, start(), into.block_at(0).first(map_.size())),
                  lends);
    } else if (is_direct() && into.size() == map_.size()) {
      return keep(ranks().get(origin_.part.key, start(), into), lends);
    } else {
      origin_.send(order(action::get, 0, map_.size()), description(), {}, &into, is_dynamic());
      finish_if(lends);
    }
    return {};
  }

  void accumulate(const data& from, const data* result, reduce_op& how, bool lends) {
    const bool has_operand = how.handle != MPI_NO_OP;
    const layout operand = has_operand ? from.memory() : layout{};
    const layout into = result != nullptr ? result->memory() : layout{};
    if (!how.is_predefined)
      refuse(MPI_ERR_OP, "an accumulate takes only predefined operators");
    if (!has_operand && result == nullptr)
      refuse(MPI_ERR_OP, "MPI_NO_OP is only for the calls that fetch a result");
    const bool combines = operand.size() != 0 && how.handle != MPI_REPLACE;
    const byte_operator combine = combines ? operator_on(how, type_) : byte_operator{};
    require_room(operand.size(), map_.size());
    require_room(result != nullptr ? map_.size() : 0, into.size());
    if (combines)
      require_same_elements(find<datatype>(from.type));
    if (result != nullptr && has_operand && operand.size() != map_.size())
      refuse(MPI_ERR_TYPE, "the origin has {} bytes, but the target {}", operand.size(),
             map_.size());
    const std::uint64_t bytes = has_operand ? operand.size() : map_.size();
    if (bytes == 0)
      return;
    if (window_.is_updated_by_origins)
      return begin_update().accumulate(map_, offset_, operand, combines ? &combine : nullptr, into,
                                       bytes);
    send_in_pieces(how.handle, operand, result != nullptr ? &into : nullptr, bytes);
    finish_if(lends && result != nullptr);
  }

  void compare_and_swap(const data& desired, const data& expected, const data& result) {
    if (!is_comparable(type_))
      refuse(MPI_ERR_TYPE, "it takes only integers, logicals and bytes");
    const layout into = result.memory();
    // The new value, the expected one and the old one. Any of the three may lie on a GPU.
    std::array<std::byte, 3 * sizeof(__int128_t)> room{};
    const std::size_t bytes = into.size();
    const std::span<std::byte> values = std::span{room}.first(3 * bytes);
    copy_between(desired.memory(), values.first(bytes), bytes);
    copy_between(expected.memory(), values.subspan(bytes, bytes), bytes);
    if (!window_.is_updated_by_origins)
      return origin_.send(order(action::compare_swap, 0, map_.size()), {}, values.first(2 * bytes),
                          &into, is_dynamic());
    begin_update().compare_and_swap(start(), values.first(bytes), values.subspan(bytes, bytes),
                                    values.last(bytes));
    into.scatter(0, values.last(bytes));
  }

private:
  const group& ranks() const noexcept { return window_.ranks->ranks; }
  bool is_dynamic() const noexcept { return window_.flavor == MPI_WIN_FLAVOR_DYNAMIC; }
  bool is_direct() const noexcept { return origin_.part.key.bytes != 0 && map_.contiguous(); }
  std::uint64_t start() const noexcept {
    return static_cast<std::uint64_t>(offset_ + map_.lower());
  }

  update begin_update() const { return {*window_.ranks, origin_.rank(), origin_.part}; }

  static void require_room(std::uint64_t bytes, std::uint64_t room) {
    if (bytes > room)
      refuse(MPI_ERR_TRUNCATE, "it moves {} bytes to where there is room for {}", bytes, room);
  }

  /// Two names of one type will do, such as `MPI_LONG` and `MPI_INT64_T`.
  void require_same_elements(const datatype& other) const {
    const datatype* const ours = type_.element;
    const datatype* const theirs = other.element;
    if (theirs == nullptr || ours->is != theirs->is || ours->size() != theirs->size() ||
        ours->is_complex != theirs->is_complex)
      refuse(MPI_ERR_TYPE, "the origin and the target are not made of one predefined type");
  }

  request keep(request started, bool lends) {
    if (lends) {
      origin_.note_lent_access();
      return started;
    }
    origin_.add_access(std::move(started));
    return {};
  }

  /// Both a flush and the user's wait must see an answer in, and a request has only one holder.
  void finish_if(bool is_awaited) {
    if (is_awaited)
      origin_.finish_locally();
  }

  std::vector<std::byte> description() const {
    return map_.contiguous() ? std::vector<std::byte>{} : map_.encode();
  }

  window_order order(action what, std::uint64_t first, std::uint64_t bytes) const {
    window_order made{.window = 0, .what = what, .origin = offset_, .first = first, .bytes = bytes};
    if (map_.contiguous())
      made.origin += map_.lower() + static_cast<std::int64_t>(std::exchange(made.first, 0));
    return made;
  }

  /// A target holds each piece whole, and each carries the type map. Short ones stay in the cache,
  /// and the two ends work on them at the same time.
  void send_in_pieces(MPI_Op how, const layout& operand, const layout* result,
                      std::uint64_t bytes) {
    const std::vector<std::byte> map = description();
    const auto element =
        static_cast<std::uint64_t>(type_.element != nullptr ? type_.element->size() : 1);
    const std::uint64_t most =
        std::clamp<std::uint64_t>(4 * map.size(), 32 << 10, 256 << 20) / element * element;
    for (std::uint64_t done = 0; done < bytes; done += most) {
      const std::uint64_t some = std::min(most, bytes - done);
      window_order next = order(action::accumulate, done, some);
      next.op = how;
      next.element = type_.element != nullptr ? type_.element->handle : 0;
      const layout answer = result != nullptr ? result->part(done, some) : layout{};
      origin_.send(next, map, operand.size() != 0 ? operand.part(done, some) : layout{},
                   result != nullptr ? &answer : nullptr, is_dynamic());
    }
  }

  std::lock_guard<call_mutex> lock_;
  window& window_;
  window_origin& origin_;
  datatype& type_;
  type_map map_;
  MPI_Aint offset_; ///< Of the type map, from the target's base.
};

template <class Access>
bool under_mutex(window& through, Access access) {
  const std::lock_guard lock{through.mutex};
  return access();
}

bool has_target(const target_data& where) noexcept {
  return where.rank != MPI_PROC_NULL;
}

[[gnu::noinline]] void put_any(const data& from, const target_data& where, window& through) {
  if (const layout memory = from.memory(); has_target(where))
    std::ignore = window_access{through, where}.put(memory, false);
}

[[gnu::noinline]] void get_any(const data& into, const target_data& where, window& through) {
  if (const layout memory = into.memory(); has_target(where))
    std::ignore = window_access{through, where}.get(memory, false);
}

[[gnu::noinline]] void accumulate_any(const data& from, const data* result,
                                      const target_data& where, reduce_op& how, window& through) {
  if (has_target(where))
    window_access{through, where}.accumulate(from, result, how, false);
}

[[gnu::noinline]] void compare_and_swap_any(const data& desired, const data& expected,
                                            const data& result, const target_data& where,
                                            window& through) {
  if (has_target(where))
    window_access{through, where}.compare_and_swap(desired, expected, result);
}

} // namespace

[[gnu::flatten]] void put(const data& from, const target_data& where, window& through) {
  if (!under_mutex(through, [&] { return plain::put(from, where, through); })) [[unlikely]]
    put_any(from, where, through);
}

[[gnu::flatten]] void get(const data& into, const target_data& where, window& through) {
  if (!under_mutex(through, [&] { return plain::get(into, where, through); })) [[unlikely]]
    get_any(into, where, through);
}

[[gnu::flatten]] void accumulate(const data& from, const target_data& where, reduce_op& how,
                                 window& through) {
  if (!under_mutex(through, [&] {
        return plain::accumulate(from, nullptr, where, how.handle, through);
      })) [[unlikely]]
    accumulate_any(from, nullptr, where, how, through);
}

[[gnu::flatten]] void get_accumulate(const data& from, const data& result, const target_data& where,
                                     reduce_op& how, window& through) {
  if (!under_mutex(through, [&] {
        return plain::accumulate(from, &result, where, how.handle, through);
      })) [[unlikely]]
    accumulate_any(from, &result, where, how, through);
}

operation start_put(const data& from, const target_data& where, window& through) {
  const layout memory = from.memory();
  return has_target(where) ? window_access{through, where}.put(memory, true) : request{};
}

operation start_get(const data& into, const target_data& where, window& through) {
  const layout memory = into.memory();
  return has_target(where) ? window_access{through, where}.get(memory, true) : request{};
}

/// Its operand is copied, so it has finished here.
operation start_accumulate(const data& from, const target_data& where, reduce_op& how,
                           window& through) {
  accumulate(from, where, how, through);
  return {};
}

operation start_get_accumulate(const data& from, const data& result, const target_data& where,
                               reduce_op& how, window& through) {
  if (has_target(where))
    window_access{through, where}.accumulate(from, &result, how, true);
  return {};
}

[[gnu::flatten]] void fetch_and_op(const void* from, void* result, datatype& type, int rank,
                                   MPI_Aint displacement, reduce_op& how, window& through) {
  if (!type.is_predefined)
    refuse(MPI_ERR_TYPE, "it takes only a predefined type");
  get_accumulate({from, 1, type.handle}, {result, 1, type.handle},
                 {rank, displacement, 1, type.handle}, how, through);
}

[[gnu::flatten]] void compare_and_swap(const void* desired, const void* expected, void* result,
                                       datatype& type, int rank, MPI_Aint displacement,
                                       window& through) {
  const target_data where{rank, displacement, 1, type.handle};
  const data from{desired, 1, type.handle};
  const data compared{expected, 1, type.handle};
  const data into{result, 1, type.handle};
  if (!is_comparable(type) || !under_mutex(through, [&] {
        return plain::compare_and_swap(from, compared, into, where, through);
      })) [[unlikely]]
    compare_and_swap_any(from, compared, into, where, through);
}

} // namespace troupe::mpi
