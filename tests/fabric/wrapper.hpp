// A libfabric.so.1 that runs on the real one's plain TCP provider, and adds the rules of a profile.
//
//   TEST_FABRIC            the provider, or one of its fabrics
//   TEST_FABRIC_NICS       a letter for each NIC: `w` works (default), `d` is dead, `u` won't open
//   TEST_FABRIC_INTERFACE  the interface that all NICs really use; by default, `lo`
//
// It answers as that provider would. Where hardware would corrupt or leak memory, it aborts.
#pragma once

#include <rdma/fabric.h>

#include "tests/fabric/profiles.hpp"

namespace troupe::test::fabric {

/// The one entry of the real provider, on which all NICs run.
fi_info& real_info();

const profile& profile_of(const fi_fabric_attr& fabric);
char condition_of(const fi_info& nic); ///< The NIC's letter in TEST_FABRIC_NICS.

/// Has everything that is opened from the real `fabric` follow `rules`.
void impose(fid_fabric& fabric, const profile& rules);

} // namespace troupe::test::fabric
