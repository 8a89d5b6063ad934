#include "mpi/objects/attributes.hpp"

#include <cstring>
#include <optional>

#include "implementations.hpp"

namespace troupe::mpi {
namespace {

bool is_predefined_key(int key) noexcept {
  return (key > MPI_TAG_UB - 1 && key <= MPIX_FT + 1) ||
         (key > MPI_WIN_BASE - 1 && key <= MPI_WIN_MODEL + 1);
}

attribute_key& key_for(unsigned holder_kind, int key) {
  if (is_predefined_key(key))
    refuse(MPI_ERR_KEYVAL, "a predefined attribute cannot be changed");
  auto& found = find<attribute_key>(key);
  if (found.holder_kind != holder_kind)
    refuse(MPI_ERR_KEYVAL, "the attribute key was made for another kind of object");
  return found;
}

std::list<attribute>::iterator place_of(attribute_holder& holder, const attribute_key& key) {
  return std::ranges::find(holder.attributes, &key, [](attribute& each) { return each.key.get(); });
}

std::optional<attribute> copy_of(attribute_holder& holder, const attribute_key& key) {
  const std::lock_guard lock{objects_mutex()};
  const auto found = place_of(holder, key);
  return found != holder.attributes.end() ? std::optional{*found} : std::nullopt;
}

/// The callback may change the holder's attributes, and may still read `erased`.
void erase_attribute(attribute_holder& holder, const attribute& erased) {
  const attribute_key& key = *erased.key;
  if (key.erase != nullptr)
    check_callback(key.erase_through != nullptr
                       ? key.erase_through(key.erase, holder.handle, key.handle, erased.form,
                                           erased.value, key.extra_state)
                       : key.erase(holder.handle, key.handle, erased.value, key.extra_state),
                   "function that deletes an attribute");
  const std::lock_guard lock{objects_mutex()};
  if (const auto found = place_of(holder, key); found != holder.attributes.end())
    holder.attributes.erase(found);
}

/// Fortran's key is C's plus 1, and Fortran gets a value where C gets a pointer.
void* read_predefined(attribute_holder& holder, int key, bool& is_set, value_form form) {
  const int in_c = key - (key + 1) % 2;
  if ((in_c >= MPI_WIN_BASE) != (kind_in(holder.handle) == kind_in(MPI_WIN_NULL)))
    refuse(MPI_ERR_KEYVAL, "the attribute key is one of another kind of object");
  void* const place = holder.predefined_attribute(in_c);
  is_set = place != nullptr || in_c == MPI_WIN_BASE;
  if (place == nullptr || in_c == MPI_WIN_BASE || (form == value_form::pointer && key == in_c))
    return place;
  return std::bit_cast<void*>(in_c == MPI_WIN_SIZE ? *static_cast<MPI_Aint*>(place)
                                                   : MPI_Aint{*static_cast<int*>(place)});
}

int make_key(int null_holder, MPI_Copy_function* copy, MPI_Delete_function* erase, void* state) {
  const auto made = make<attribute_key>();
  made->holder_kind = kind_in(null_holder);
  made->copy = copy;
  made->erase = erase;
  made->extra_state = state;
  return hand_out(*made);
}

/// As in MPICH, a key that attributes still use may be freed again. Libraries do so from callbacks.
void free_key(int null_holder, int& key) {
  attribute_key& freed = key_for(kind_in(null_holder), key);
  std::unique_lock lock{objects_mutex()};
  const bool has_users = freed.users != 0;
  lock.unlock();
  if (has_users)
    take_back(freed, attribute_key::kind, key);
  key = MPI_KEYVAL_INVALID;
}

} // namespace

void set_attribute(attribute_holder& holder, int key, void* value, value_form form) {
  const auto held = share(key_for(kind_in(holder.handle), key));
  if (const auto old = copy_of(holder, *held))
    erase_attribute(holder, *old);
  const std::lock_guard lock{objects_mutex()};
  holder.attributes.push_back({held, value, form});
}

void get_attribute(attribute_holder& holder, int key, void* result, bool& is_set, value_form form) {
  void* value = nullptr;
  out(static_cast<char*>(result), "attribute_val");
  if (is_predefined_key(key)) {
    value = read_predefined(holder, key, is_set, form);
  } else {
    const attribute_key& wanted = key_for(kind_in(holder.handle), key);
    const std::lock_guard lock{objects_mutex()};
    const auto found = place_of(holder, wanted);
    is_set = found != holder.attributes.end();
    // On a little-endian processor, the word's address also points to the word as an int.
    static_assert(std::endian::native == std::endian::little);
    if (is_set)
      value = form == value_form::pointer && found->form != form ? &found->value : found->value;
  }
  if (is_set)
    std::memcpy(result, &value, sizeof value);
}

void delete_attribute(attribute_holder& holder, int key) {
  if (const auto old = copy_of(holder, key_for(kind_in(holder.handle), key)))
    erase_attribute(holder, *old);
}

void copy_attributes(attribute_holder& from, attribute_holder& to) try {
  std::unique_lock lock{objects_mutex()};
  const std::list<attribute> all = from.attributes;
  lock.unlock();
  for (const auto& [key, value, form] : all) {
    void* copy = nullptr;
    int is_copied = 0;
    if (key->copy != nullptr)
      check_callback(
          key->copy_through != nullptr
              ? key->copy_through(key->copy, from.handle, key->handle, key->extra_state, form,
                                  value, &copy, &is_copied)
              : key->copy(from.handle, key->handle, key->extra_state, value, &copy, &is_copied),
          "function that copies an attribute");
    if (is_copied != 0)
      to.attributes.push_back({key, copy, form});
  }
} catch (const failure&) {
  delete_attributes(to);
  throw;
}

void delete_attributes(attribute_holder& holder) {
  for (;;) {
    std::unique_lock lock{objects_mutex()};
    if (holder.attributes.empty())
      return;
    const attribute newest = holder.attributes.back();
    lock.unlock();
    erase_attribute(holder, newest);
  }
}

void set_name(attribute_holder& holder, std::string_view name) {
  const std::lock_guard lock{objects_mutex()};
  holder.name = name.substr(0, MPI_MAX_OBJECT_NAME - 1);
}

void get_name(attribute_holder& holder, char* name, int& length) {
  const std::lock_guard lock{objects_mutex()};
  length = write_text(holder.name, name, MPI_MAX_OBJECT_NAME);
}

void comm_create_keyval(MPI_Copy_function* copy, MPI_Delete_function* erase, int& key,
                        void* state) {
  key = make_key(MPI_COMM_NULL, copy, erase, state);
}

void type_create_keyval(MPI_Copy_function* copy, MPI_Delete_function* erase, int& key,
                        void* state) {
  key = make_key(MPI_DATATYPE_NULL, copy, erase, state);
}

void win_create_keyval(MPI_Copy_function* copy, MPI_Delete_function* erase, int& key, void* state) {
  key = make_key(MPI_WIN_NULL, copy, erase, state);
}

void comm_free_keyval(int& key) {
  free_key(MPI_COMM_NULL, key);
}

void type_free_keyval(int& key) {
  free_key(MPI_DATATYPE_NULL, key);
}

void win_free_keyval(int& key) {
  free_key(MPI_WIN_NULL, key);
}

} // namespace troupe::mpi
