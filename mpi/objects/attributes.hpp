// What users keep on communicators, datatypes and windows: attributes and a name.
#pragma once

#include <list>
#include <string>

#include "mpi/objects/arguments.hpp"
#include "mpi/objects/object.hpp"

namespace troupe::mpi {

/// How an attribute's value was set, or is wanted. C reads a value that Fortran has set through a
/// pointer. The numbers are those of MPICH's own bindings for other languages.
enum class value_form { pointer = 0, address = 1, integer = 3 };

struct attribute_key : object {
  static constexpr handle_kind kind{MPI_KEYVAL_INVALID, MPI_ERR_KEYVAL, "attribute key"};

  // These call a function of another language.
  using copy_proxy = int(MPI_Copy_function* function, int handle, int key, void* extra_state,
                         value_form form, void* value, void** copy, int* flag);
  using delete_proxy = int(MPI_Delete_function* function, int handle, int key, value_form form,
                           void* value, void* extra_state);

  unsigned holder_kind = 0;
  MPI_Copy_function* copy = nullptr;
  MPI_Delete_function* erase = nullptr;
  void* extra_state = nullptr;
  copy_proxy* copy_through = nullptr;
  delete_proxy* erase_through = nullptr;
};

struct attribute {
  std::shared_ptr<attribute_key> key;
  void* value;
  value_form form;
};

struct attribute_holder : object {
  /// The predefined attribute `key`, as C sees it. Null if this object lacks it.
  virtual void* predefined_attribute(int /*key*/) { return nullptr; }

  // Under `objects_mutex`. C keeps pointers into the list.
  std::list<attribute> attributes;
  std::string name;
};

void set_attribute(attribute_holder& holder, int key, void* value,
                   value_form form = value_form::pointer);
void get_attribute(attribute_holder& holder, int key, void* result, bool& is_set,
                   value_form form = value_form::pointer);
void delete_attribute(attribute_holder& holder, int key);

/// For a duplicate. If a callback fails, `to` is left with no attributes.
void copy_attributes(attribute_holder& from, attribute_holder& to);

/// Newest first, as `MPI_Finalize` must.
void delete_attributes(attribute_holder& holder);

void set_name(attribute_holder& holder, std::string_view name);
void get_name(attribute_holder& holder, char* name, int& length);

/// Frees a user's handle, and with the object's last handle its attributes.
template <class T>
void free_holder(int& handle) {
  T& freed = find<T>(handle);
  if (is_last_handle(freed, T::kind))
    delete_attributes(freed);
  take_back(freed, T::kind, handle);
}

} // namespace troupe::mpi
