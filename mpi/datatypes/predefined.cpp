// The predefined datatypes.

#include <cfloat>
#include <climits>
#include <map>

#include "implementations.hpp"
#include "mpi/datatypes/datatype.hpp"

namespace troupe::mpi {
namespace {

struct basic_row {
  MPI_Datatype handle;
  const char* name;
  family is;
  bool is_complex = false;
  int external_size = 0; ///< In external32; 0 if that is the native size.
};

struct pair_row {
  MPI_Datatype handle;
  const char* name;
  MPI_Datatype value;
  MPI_Datatype index;
};

// NOLINTNEXTLINE(bugprone-macro-parentheses): it is two fields of a row.
#define TROUPE_NAMED(handle) handle, #handle

constexpr std::array<basic_row, 65> basic_rows{{
    {TROUPE_NAMED(MPI_LB), family::marker},
    {TROUPE_NAMED(MPI_UB), family::marker},
    {TROUPE_NAMED(MPI_BYTE), family::byte},
    {TROUPE_NAMED(MPI_PACKED), family::byte},
    {TROUPE_NAMED(MPI_CHAR), CHAR_MIN < 0 ? family::signed_integer : family::unsigned_integer},
    {TROUPE_NAMED(MPI_CHARACTER), family::signed_integer},
    {TROUPE_NAMED(MPI_WCHAR), family::unsigned_integer, false, 2},
    {TROUPE_NAMED(MPI_SIGNED_CHAR), family::signed_integer},
    {TROUPE_NAMED(MPI_SHORT), family::signed_integer},
    {TROUPE_NAMED(MPI_INT), family::signed_integer},
    {TROUPE_NAMED(MPI_LONG), family::signed_integer, false, 4},
    {TROUPE_NAMED(MPI_LONG_LONG_INT), family::signed_integer},
    {TROUPE_NAMED(MPI_INT8_T), family::signed_integer},
    {TROUPE_NAMED(MPI_INT16_T), family::signed_integer},
    {TROUPE_NAMED(MPI_INT32_T), family::signed_integer},
    {TROUPE_NAMED(MPI_INT64_T), family::signed_integer},
    {TROUPE_NAMED(MPI_INTEGER), family::signed_integer},
    {TROUPE_NAMED(MPI_INTEGER1), family::signed_integer},
    {TROUPE_NAMED(MPI_INTEGER2), family::signed_integer},
    {TROUPE_NAMED(MPI_INTEGER4), family::signed_integer},
    {TROUPE_NAMED(MPI_INTEGER8), family::signed_integer},
    {TROUPE_NAMED(MPI_AINT), family::signed_integer},
    {TROUPE_NAMED(MPI_OFFSET), family::signed_integer},
    {TROUPE_NAMED(MPI_COUNT), family::signed_integer},
    {TROUPE_NAMED(MPI_UNSIGNED_CHAR), family::unsigned_integer},
    {TROUPE_NAMED(MPI_UNSIGNED_SHORT), family::unsigned_integer},
    {TROUPE_NAMED(MPI_UNSIGNED), family::unsigned_integer},
    {TROUPE_NAMED(MPI_UNSIGNED_LONG), family::unsigned_integer, false, 4},
    {TROUPE_NAMED(MPI_UNSIGNED_LONG_LONG), family::unsigned_integer},
    {TROUPE_NAMED(MPI_UINT8_T), family::unsigned_integer},
    {TROUPE_NAMED(MPI_UINT16_T), family::unsigned_integer},
    {TROUPE_NAMED(MPI_UINT32_T), family::unsigned_integer},
    {TROUPE_NAMED(MPI_UINT64_T), family::unsigned_integer},
    {TROUPE_NAMED(MPI_C_BOOL), family::logical},
    {TROUPE_NAMED(MPI_CXX_BOOL), family::logical},
    {TROUPE_NAMED(MPI_LOGICAL), family::logical},
    {TROUPE_NAMED(MPIX_C_FLOAT16), family::real},
    {TROUPE_NAMED(MPI_FLOAT), family::real},
    {TROUPE_NAMED(MPI_DOUBLE), family::real},
    {TROUPE_NAMED(MPI_REAL), family::real},
    {TROUPE_NAMED(MPI_DOUBLE_PRECISION), family::real},
    {TROUPE_NAMED(MPI_REAL4), family::real},
    {TROUPE_NAMED(MPI_REAL8), family::real},
    {TROUPE_NAMED(MPI_REAL16), family::real},
    {TROUPE_NAMED(MPI_LONG_DOUBLE), family::extended},
    {TROUPE_NAMED(MPI_C_COMPLEX), family::real, true},
    {TROUPE_NAMED(MPI_C_DOUBLE_COMPLEX), family::real, true},
    {TROUPE_NAMED(MPI_CXX_FLOAT_COMPLEX), family::real, true},
    {TROUPE_NAMED(MPI_CXX_DOUBLE_COMPLEX), family::real, true},
    {TROUPE_NAMED(MPI_COMPLEX), family::real, true},
    {TROUPE_NAMED(MPI_DOUBLE_COMPLEX), family::real, true},
    {TROUPE_NAMED(MPI_COMPLEX8), family::real, true},
    {TROUPE_NAMED(MPI_COMPLEX16), family::real, true},
    {TROUPE_NAMED(MPI_COMPLEX32), family::real, true},
    {TROUPE_NAMED(MPI_C_LONG_DOUBLE_COMPLEX), family::extended, true},
    {TROUPE_NAMED(MPI_CXX_LONG_DOUBLE_COMPLEX), family::extended, true},
    // Programs that were built for MPICH 5 may have these.
    {0x4c001032, "MPI_INTEGER16", family::signed_integer},
    {0x4c000226, "MPI_REAL2", family::real},
    {0x4c00042e, "MPI_COMPLEX4", family::real, true},
    {0x4c00024c, "MPIX_BFLOAT16", family::brain_float},
    {0x4c000147, "MPI_LOGICAL1", family::logical},
    {0x4c000248, "MPI_LOGICAL2", family::logical},
    {0x4c000449, "MPI_LOGICAL4", family::logical},
    {0x4c00084a, "MPI_LOGICAL8", family::logical},
    {0x4c00104b, "MPI_LOGICAL16", family::logical},
}};

constexpr std::array<pair_row, 9> pair_rows{{
    {TROUPE_NAMED(MPI_FLOAT_INT), MPI_FLOAT, MPI_INT},
    {TROUPE_NAMED(MPI_DOUBLE_INT), MPI_DOUBLE, MPI_INT},
    {TROUPE_NAMED(MPI_LONG_DOUBLE_INT), MPI_LONG_DOUBLE, MPI_INT},
    {TROUPE_NAMED(MPI_LONG_INT), MPI_LONG, MPI_INT},
    {TROUPE_NAMED(MPI_SHORT_INT), MPI_SHORT, MPI_INT},
    {TROUPE_NAMED(MPI_2INT), MPI_INT, MPI_INT},
    {TROUPE_NAMED(MPI_2INTEGER), MPI_INTEGER, MPI_INTEGER},
    {TROUPE_NAMED(MPI_2REAL), MPI_REAL, MPI_REAL},
    {TROUPE_NAMED(MPI_2DOUBLE_PRECISION), MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION},
}};

#undef TROUPE_NAMED

datatype& predefine_type(MPI_Datatype handle, const char* name, family is) {
  const auto made = std::make_shared<datatype>();
  made->name = name;
  made->is = is;
  made->is_committed = true;
  made->element = made.get();
  predefine(made, handle);
  if (handle > 0) {
    tables.plain_types[quick_tables::place_of(handle)] = handle;
    tables.type_sizes[quick_tables::place_of(handle)] = static_cast<unsigned>(handle) >> 8 & 0xff;
  }
  return *made;
}

[[gnu::constructor]] void predefine_types() {
  for (const basic_row& row : basic_rows) {
    datatype& made = predefine_type(row.handle, row.name, row.is);
    made.extent = row.handle >> 8 & 0xff;
    made.map = type_map{static_cast<std::uint64_t>(made.extent)};
    made.is_complex = row.is_complex;
    made.basic_elements = row.is != family::marker ? 1 : 0;
    made.alignment = std::max<MPI_Aint>(row.is_complex ? made.extent / 2 : made.extent, 1);
    made.external_size = row.external_size != 0 ? row.external_size : made.extent;
  }
  for (const pair_row& row : pair_rows) {
    datatype& made = predefine_type(row.handle, row.name, family::pair);
    const auto& value = find<datatype>(row.value);
    const auto& index = find<datatype>(row.index);
    made.alignment = std::max(value.alignment, index.alignment);
    made.extent = 2 * made.alignment;
    made.map =
        type_map{std::array<type_map::part, 2>{{{0, value.map}, {made.alignment, index.map}}}};
    made.signature = {{&value, 1}, {&index, 1}};
    made.basic_elements = 2;
    made.external_size = value.external_size + index.external_size;
  }
}

/// A type of `MPI_Type_create_f90_*`. The standard counts those as predefined, and asks for the
/// same handle each time.
MPI_Datatype parameterised(int combiner, const std::vector<MPI_Count>& wanted, MPI_Datatype like) {
  static auto& known = *new std::map<std::pair<int, std::vector<MPI_Count>>, MPI_Datatype>;
  static constinit std::mutex making;
  if (like == MPI_DATATYPE_NULL)
    refuse(MPI_ERR_ARG, "no type has such a precision and range: {}",
           fmt::to_string(fmt::join(wanted, " and ")));
  const std::lock_guard lock{making};
  MPI_Datatype& handle = known[{combiner, wanted}];
  if (handle == 0) {
    const auto made = build({MPI_COMBINER_DUP, {}, {share(find<datatype>(like))}});
    made->made_by = {combiner, {{recipe::role::integer, wanted}}};
    handle = hand_out(*made);
    made->is_predefined = true;
  }
  return handle;
}

/// The kind that gfortran's `selected_real_kind` chooses, among types of rising precision.
MPI_Datatype select_real(int digits, int range, const std::array<MPI_Datatype, 4>& types) {
  constexpr std::array<std::pair<int, int>, 4> limits{
      {{FLT_DIG, 37}, {DBL_DIG, 307}, {LDBL_DIG, 4931}, {33, 4931}}};
  for (std::size_t index = 0; const auto& [most_digits, most_range] : limits) {
    if (digits <= most_digits && range <= most_range &&
        (digits != MPI_UNDEFINED || range != MPI_UNDEFINED))
      return types.at(index);
    ++index;
  }
  return MPI_DATATYPE_NULL;
}

} // namespace

void type_create_f90_real(int digits, int range, MPI_Datatype& made) {
  made = parameterised(
      MPI_COMBINER_F90_REAL, {digits, range},
      select_real(digits, range, {MPI_REAL4, MPI_REAL8, MPI_LONG_DOUBLE, MPI_REAL16}));
}

void type_create_f90_complex(int digits, int range, MPI_Datatype& made) {
  made = parameterised(
      MPI_COMBINER_F90_COMPLEX, {digits, range},
      select_real(digits, range,
                  {MPI_COMPLEX8, MPI_COMPLEX16, MPI_C_LONG_DOUBLE_COMPLEX, MPI_COMPLEX32}));
}

void type_create_f90_integer(int range, MPI_Datatype& made) {
  MPI_Datatype like = MPI_DATATYPE_NULL;
  for (const auto& [most, type] :
       {std::pair{18, MPI_INTEGER8}, {9, MPI_INTEGER4}, {4, MPI_INTEGER2}, {2, MPI_INTEGER1}})
    like = range <= most ? type : like;
  made = parameterised(MPI_COMBINER_F90_INTEGER, {range}, like);
}

void type_match_size(int type_class, int size, MPI_Datatype& found) {
  static const std::map<int, std::string_view> prefixes{{MPI_TYPECLASS_INTEGER, "MPI_INTEGER"},
                                                        {MPI_TYPECLASS_REAL, "MPI_REAL"},
                                                        {MPI_TYPECLASS_COMPLEX, "MPI_COMPLEX"}};
  if (const auto prefix = prefixes.find(type_class); prefix != prefixes.end())
    for (const auto& row : basic_rows)
      if (row.name == fmt::format("{}{}", prefix->second, size))
        return void(found = row.handle);
  refuse(MPI_ERR_ARG, "the type class {} has no type of {} bytes", type_class, size);
}

void type_get_value_index(datatype& value, datatype& index, MPI_Datatype& found) {
  found = MPI_DATATYPE_NULL;
  for (const pair_row& row : pair_rows)
    if (row.value == value.handle && row.index == index.handle)
      found = row.handle;
}

} // namespace troupe::mpi
