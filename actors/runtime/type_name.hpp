#pragma once

#include <cxxabi.h>

#include <cstdlib>
#include <memory>
#include <string>
#include <typeinfo>

#include <absl/strings/str_replace.h>

namespace troupe::actors {

/// What traces, errors and the log call a type, such as the class of an actor or a message.
[[gnu::cold]] inline std::string type_name(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> name{
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free};
  return absl::StrReplaceAll(name ? name.get() : type.name(), {{"troupe::actors::", ""}});
}

} // namespace troupe::actors
