// Numbers, words and lines, for the parsers of mpiexec's flags and of its lists of hosts.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace troupe::mpi::launch {

/// Throws a `usage_error` about `what` unless `text` is a number from 1 on.
int positive(const std::string& text, std::string_view what);

/// Without any byte order mark. Throws a `usage_error` if the file cannot be read.
std::string text_of_file(const std::string& path);

std::vector<std::string> words_of(const std::string& text, const char* separators = " \t");

/// The lines of a file, without comments.
std::vector<std::string> lines_of(std::string_view text);

} // namespace troupe::mpi::launch
