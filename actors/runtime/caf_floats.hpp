// Floating-point numbers travel as their bytes. CAF's own packing loses NaNs, infinities, the sign
// of zero and subnormals, and prints a long double as text.
#pragma once

#include <cstddef>
#include <limits>

namespace troupe::actors::seam {

/// The bytes of a `Float` that hold its value. x86's long double has padding behind them.
template <class Float>
inline constexpr std::size_t value_bytes = std::numeric_limits<Float>::digits == 64 ? 10
                                                                                    : sizeof(Float);

} // namespace troupe::actors::seam
