#include "mpi/collectives/operators.hpp"

#include <climits>

#include "implementations.hpp"
#include "mpi/datatypes/packing.hpp"
#include "mpi/datatypes/quad.hpp"

namespace troupe::mpi {
namespace {

using kernel = void(std::byte* out, const std::byte* left, const std::byte* right,
                    std::size_t bytes);

constexpr std::array operator_names{
    "MPI_MAX", "MPI_MIN",  "MPI_SUM",  "MPI_PROD",   "MPI_LAND",   "MPI_BAND",    "MPI_LOR",
    "MPI_BOR", "MPI_LXOR", "MPI_BXOR", "MPI_MINLOC", "MPI_MAXLOC", "MPI_REPLACE", "MPI_NO_OP"};

[[gnu::constructor]] void predefine_operators() {
  for (MPI_Op handle = MPI_MAX; handle <= MPI_NO_OP; ++handle) {
    const auto made = std::make_shared<reduce_op>();
    made->commutes = handle < MPI_REPLACE;
    predefine(made, handle);
  }
}

template <class T>
T load(const std::byte* from) noexcept {
  T value;
  std::memcpy(static_cast<void*>(&value), from, sizeof value);
  return value;
}

template <class T, class Function>
void for_each_element(std::byte* out, const std::byte* left, const std::byte* right,
                      std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += sizeof(T)) {
    const T result = Function{}(load<T>(left + at), load<T>(right + at));
    std::memcpy(out + at, &result, sizeof result);
  }
}

/// Packed pairs have no gap between the value and the index, or after it.
template <class Value, class Index, class Function>
void for_each_pair(std::byte* out, const std::byte* left, const std::byte* right,
                   std::size_t bytes) {
  const auto pair_at = [](const std::byte* from) {
    return located<Value, Index>{load<Value>(from), load<Index>(from + sizeof(Value))};
  };
  for (std::size_t at = 0; at < bytes; at += sizeof(Value) + sizeof(Index)) {
    const auto result = Function{}(pair_at(left + at), pair_at(right + at));
    std::memcpy(out + at, &result.value, sizeof(Value));
    std::memcpy(out + at + sizeof(Value), &result.index, sizeof(Index));
  }
}

/// As the engine's own: a NaN wins, and -0 is below +0.
template <bool IsMax>
struct extreme {
  template <class T>
  T operator()(T left, T right) const noexcept {
    if (left == T{} && right == T{})
      return IsMax ? left + right : -(-left - right);
    return (IsMax ? left > right : left < right) || __builtin_isnan(left) ? left : right;
  }
};

/// `std::complex` is not defined for every floating-point type.
template <class T>
struct complex_of {
  T real;
  T imaginary;

  complex_of operator+(complex_of other) const noexcept {
    return {real + other.real, imaginary + other.imaginary};
  }
  complex_of operator*(complex_of other) const noexcept {
    return {real * other.real - imaginary * other.imaginary,
            real * other.imaginary + imaginary * other.real};
  }
};

template <class T>
kernel* arithmetic_kernel(MPI_Op how) {
  if (how == MPI_SUM)
    return for_each_element<T, std::plus<>>;
  return how == MPI_PROD ? for_each_element<T, std::multiplies<>> : nullptr;
}

/// MPICH has this one for real numbers too.
struct real_xor {
  template <class T>
  T operator()(T left, T right) const noexcept {
    return (left != T{}) != (right != T{}) ? T{1} : T{};
  }
};

template <class T>
kernel* real_kernel(MPI_Op how, bool is_complex) {
  if (is_complex)
    return arithmetic_kernel<complex_of<T>>(how);
  if (how == MPI_LXOR)
    return for_each_element<T, real_xor>;
  if (how == MPI_MAX || how == MPI_MIN)
    return how == MPI_MAX ? for_each_element<T, extreme<true>>
                          : for_each_element<T, extreme<false>>;
  return arithmetic_kernel<T>(how);
}

template <class T>
kernel* logical_kernel(MPI_Op how) {
  if (how == MPI_LAND)
    return for_each_element<T, decltype(logical_and)>;
  if (how == MPI_LOR)
    return for_each_element<T, decltype(logical_or)>;
  return how == MPI_LXOR ? for_each_element<T, decltype(logical_xor)> : nullptr;
}

template <class Value, class Index = int>
kernel* pair_kernel(MPI_Op how) {
  if (how == MPI_MINLOC)
    return for_each_pair<Value, Index, decltype(minloc)>;
  return how == MPI_MAXLOC ? for_each_pair<Value, Index, decltype(maxloc)> : nullptr;
}

kernel* kernel_for_pairs(MPI_Op how, MPI_Datatype type) {
  switch (type) {
  case MPI_FLOAT_INT:
    return pair_kernel<float>(how);
  case MPI_DOUBLE_INT:
    return pair_kernel<double>(how);
  case MPI_LONG_DOUBLE_INT:
    return pair_kernel<long double>(how);
  case MPI_LONG_INT:
    return pair_kernel<long>(how);
  case MPI_SHORT_INT:
    return pair_kernel<short>(how);
  case MPI_2REAL:
    return pair_kernel<float, float>(how);
  case MPI_2DOUBLE_PRECISION:
    return pair_kernel<double, double>(how);
  default:
    return pair_kernel<int>(how);
  }
}

/// For what the engine has no operator of its own. Null if MPI has none either.
kernel* kernel_for(MPI_Op how, const datatype& element) {
  const MPI_Count size = element.alignment;
  if (element.is == family::pair)
    return kernel_for_pairs(how, element.handle);
  if (element.is == family::extended)
    return real_kernel<long double>(how, element.is_complex);
  if (element.is == family::real && size == sizeof(quad))
    return real_kernel<quad>(how, element.is_complex);
  if (element.is == family::real && element.is_complex && size >= 4)
    return size == 4 ? arithmetic_kernel<std::complex<float>>(how)
                     : arithmetic_kernel<std::complex<double>>(how);
  if (element.is == family::real && how == MPI_LXOR && size >= 4)
    return size == 4 ? for_each_element<float, real_xor> : for_each_element<double, real_xor>;
  if (element.is != family::logical && element.is != family::signed_integer &&
      element.is != family::unsigned_integer)
    return nullptr;
  const std::array by_size{logical_kernel<std::uint8_t>, logical_kernel<std::uint16_t>,
                           logical_kernel<std::uint32_t>, logical_kernel<std::uint64_t>};
  const auto index = static_cast<std::size_t>(std::countr_zero(static_cast<std::size_t>(size)));
  return index < by_size.size() ? by_size.at(index)(how) : nullptr;
}

void call_users(const reduce_op& how, const void* in, void* inout, MPI_Count count,
                const datatype& type) {
  for (MPI_Count done = 0; done < count;) {
    MPI_Count some = std::min<MPI_Count>(count - done, how.function != nullptr ? INT_MAX : count);
    void* const left = moved(in, done * type.extent);
    void* const right = moved(inout, done * type.extent);
    done += some;
    MPI_Datatype handle = type.handle;
    if (int narrow = static_cast<int>(some); how.through != nullptr)
      how.through(left, right, narrow, handle, how.function);
    else if (how.function != nullptr)
      how.function(left, right, &narrow, &handle);
    else
      how.large_function(left, right, &some, &handle);
  }
}

bool is_aligned(const void* address, std::size_t alignment) noexcept {
  return reinterpret_cast<std::uintptr_t>(address) % alignment == 0;
}

/// Packed items, laid out again as their type has them.
class unpacked_items {
public:
  /// A function may copy whole structures, so there is room for the gaps around each item too.
  unpacked_items(const type_map& map, const datatype& type, const std::byte* bytes)
      : start_{(map.lower() + std::min(type.lower - type.map.lower(), 0L)) & -16L},
        room_{static_cast<std::size_t>(
            map.upper() + std::max(type.lower + type.extent - type.map.upper(), 0L) - start_)} {
    map.at(origin()).scatter(0, {bytes, map.size()});
  }

  void* origin() noexcept { return moved(room_.data(), -start_); }

private:
  MPI_Aint start_;
  buffer room_;
};

/// A user's function takes items as their type lays them out, and overwrites its right operand.
void apply_users(const reduce_op& how, const datatype& type, std::byte* out, const std::byte* left,
                 const std::byte* right, std::size_t bytes) {
  const MPI_Count count = static_cast<MPI_Count>(bytes) / type.size();
  const type_map map = type.items(count);
  const auto alignment = static_cast<std::size_t>(type.alignment);
  if (map.contiguous() && out != left && is_aligned(left, alignment) &&
      is_aligned(out, alignment)) {
    if (out != right)
      std::memcpy(out, right, bytes);
    return call_users(how, moved(left, -map.lower()), moved(out, -map.lower()), count, type);
  }
  unpacked_items in{map, type, left};
  unpacked_items inout{map, type, right};
  call_users(how, in.origin(), inout.origin(), count, type);
  map.at(inout.origin()).gather(0, {out, bytes});
}

} // namespace

[[gnu::flatten]] std::optional<builtin_reduction> builtin_for(MPI_Op how,
                                                              const datatype& element) noexcept {
  using engines = element_type::family;
  const bool is_integer =
      element.is == family::signed_integer || element.is == family::unsigned_integer;
  const auto size = static_cast<std::uint32_t>(element.alignment);
  const auto number = [&](reduction its) -> std::optional<builtin_reduction> {
    // The sum of complex numbers is that of their parts.
    if (size > 8 || (element.is_complex && its != sum))
      return std::nullopt;
    if (is_integer)
      return {{{element.is == family::signed_integer ? engines::signed_integer
                                                     : engines::unsigned_integer,
                size},
               its}};
    if (element.is == family::real || element.is == family::brain_float)
      return {{{element.is == family::real ? engines::floating_point : engines::brain_float, size},
               its}};
    return std::nullopt;
  };
  const auto bits = [&](reduction its) -> std::optional<builtin_reduction> {
    if (element.is == family::byte)
      return {{{engines::unsigned_integer, 1}, its}};
    return is_integer ? number(its) : std::nullopt;
  };
  switch (how) {
  case MPI_SUM:
    return number(sum);
  case MPI_PROD:
    return number(product);
  case MPI_MIN:
    return number(min);
  case MPI_MAX:
    return number(max);
  case MPI_BAND:
    return bits(bit_and);
  case MPI_BOR:
    return bits(bit_or);
  case MPI_BXOR:
    return bits(bit_xor);
  default:
    return std::nullopt;
  }
}

byte_operator operator_on(reduce_op& how, datatype& type) {
  if (type.size() > UINT32_MAX && !how.is_predefined)
    refuse(MPI_ERR_TYPE, "an item of {} bytes is too long for a function of yours", type.size());
  const auto packed_as = [](const datatype& element) {
    return element_type{{}, static_cast<std::uint32_t>(std::max(element.size(), 1L))};
  };
  if (!how.is_predefined)
    return {packed_as(type),
            {},
            [users = share(how), items = share(type)](std::byte* out, const std::byte* left,
                                                      const std::byte* right, std::size_t bytes) {
              if (bytes != 0)
                apply_users(*users, *items, out, left, right, bytes);
            },
            how.commutes};
  if (type.size() == 0 && how.commutes)
    return {{element_type::family::unsigned_integer, 1}};
  if (type.element != nullptr) {
    if (const auto builtin = builtin_for(how.handle, *type.element))
      return builtin->on_bytes();
    if (kernel* const own = kernel_for(how.handle, *type.element))
      return {packed_as(*type.element), {}, own};
  }
  refuse(MPI_ERR_OP, "{} is not defined for {}",
         operator_names.at(static_cast<std::size_t>(how.handle - MPI_MAX)),
         type.element != nullptr ? type.element->name : "a mixture of types");
}

void combine_into(const layout& memory, const byte_operator& how,
                  std::span<const std::byte> operand) {
  if (operand.empty())
    return;
  const std::size_t alignment = how.function ? 1 : how.type.size;
  const buffer aligned = is_aligned(operand.data(), alignment) ? buffer{} : packed(operand);
  const std::byte* const left = aligned.empty() ? operand.data() : aligned.data();
  if (std::byte* const first = memory.block_at(0).data();
      memory.contiguous() && is_aligned(first, alignment))
    return how(first, left, first, operand.size());
  buffer copy = packed(memory);
  how(copy.data(), left, copy.data(), copy.size());
  memory.scatter(0, copy);
}

void reduce_local(const void* in, const data& inout, reduce_op& how) {
  const layout operand = data{in, inout.count, inout.type}.memory();
  const layout result = inout.memory();
  auto& type = find<datatype>(inout.type);
  if (in == inout.address && result.size() != 0)
    refuse(MPI_ERR_BUFFER, "its two buffers are the same");
  const bool is_on_host =
      operand.memory() == address_space::host && result.memory() == address_space::host;
  if (!how.is_predefined && is_on_host)
    return call_users(how, in, inout.address, inout.count, type);
  const buffer copy = operand.contiguous() ? buffer{} : packed(operand);
  combine_into(result, operator_on(how, type),
               copy.empty() ? std::span<const std::byte>{operand.block_at(0)} : copy);
}

void op_create(MPI_User_function* function, bool commutes, MPI_Op& made) {
  const auto users = make<reduce_op>();
  users->function = &out(function, "user_fn");
  users->commutes = commutes;
  made = hand_out(*users);
}

void op_create_c(MPI_User_function_c* function, bool commutes, MPI_Op& made) {
  const auto users = make<reduce_op>();
  users->large_function = &out(function, "user_fn");
  users->commutes = commutes;
  made = hand_out(*users);
}

void op_commutative(reduce_op& asked, bool& commutes) {
  commutes = asked.commutes;
}

void op_free(MPI_Op& handle) {
  free_handle<reduce_op>(handle);
}

} // namespace troupe::mpi
