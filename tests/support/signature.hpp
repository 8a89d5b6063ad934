#pragma once

#include <caf/all.hpp>

namespace troupe::test {

/// One handler of a typed actor, as this CAF spells it.
template <class Result, class... Arguments>
#ifdef CAF_VERSION_MAJOR
using signature = caf::result<Result>(Arguments...);
#else
using signature = typename caf::replies_to<Arguments...>::template with<Result>;
#endif

} // namespace troupe::test
