// Each target takes any bytes, and must neither crash nor hang.
#pragma once

#include <cstddef>
#include <span>

namespace troupe::fuzz {

using input = std::span<const std::byte>;

// In parsers.cpp.
void profile(input data);
void reports(input data);
void copy_words(input data);
void letters(input data);
void ring(input data);
void control(input data);

// In packets.cpp.
void packets(input data);

} // namespace troupe::fuzz
