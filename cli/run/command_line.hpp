#pragma once

#include <span>

#include <CLI/CLI.hpp>

#include "cli/commands.hpp"

namespace troupe::cli {

/// Adds the command `run`, whose flags fill `options`.
CLI::App& add_run(CLI::App& app, run_options& options);

/// Parses `troupe run ...`, with each program between its colons. Throws `CLI::ParseError`.
void parse_run(CLI::App& app, CLI::App& run, std::span<char*> words, run_options& options);

} // namespace troupe::cli
