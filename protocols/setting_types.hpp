// The kinds of value that a setting can have. Each binds one to a field of `settings`.
#pragma once

#include "protocols/settings.hpp"

namespace troupe::protocols::setting_types {

setting::type size(std::uint64_t settings::*field, std::uint64_t least, std::uint64_t most);
setting::type size_or_auto(std::optional<std::uint64_t> settings::*field, std::uint64_t most);
setting::type number(int settings::*field, int least, int most);
setting::type fraction(double settings::*field);
setting::type number_or_auto(std::optional<int> settings::*field, int least, int most);
/// `auto`, or a number that is hexadecimal with or without `0x`.
setting::type hexadecimal_or_auto(std::optional<int> settings::*field, int least, int most);
setting::type duration(std::chrono::nanoseconds settings::*field, std::chrono::nanoseconds least,
                       std::chrono::nanoseconds most);
setting::type choice(std::string settings::*field, const std::vector<std::string_view>& names);
setting::type flag(bool settings::*field);
setting::type flag_or_auto(std::optional<bool> settings::*field);

/// `7000-7099`, or one port. `any` leaves the field empty.
setting::type ports(std::optional<port_range> settings::*field);

/// The word `for_none` leaves the field empty.
setting::type name_list(std::vector<std::string> settings::*field, std::string_view for_none);

/// Keeps its letter case. `auto` leaves the field empty.
setting::type text(std::string settings::*field, std::string_view what,
                   std::size_t longest = std::string::npos);

/// Keeps its letter case. `off`, `none` and `auto` leave the field empty, and `on` names no file.
setting::type file_or_off(std::string settings::*field);

} // namespace troupe::protocols::setting_types
