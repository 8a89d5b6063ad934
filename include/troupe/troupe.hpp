// The public API. Start from `node` in node.hpp, `group` in group.hpp and `request` in request.hpp.
// What needs CAF is in <troupe/actors.hpp> and <troupe/cluster.hpp>. A driver of your own needs
// <troupe/driver.hpp> or <troupe/collective_driver.hpp>. Nothing in `troupe::detail` is for use.
#pragma once

#include <troupe/active.hpp>
#include <troupe/attempt.hpp>
#include <troupe/block.hpp>
#include <troupe/buffer.hpp>
#include <troupe/collective.hpp>
#include <troupe/completion.hpp>
#include <troupe/copy.hpp>
#include <troupe/counters.hpp>
#include <troupe/device.hpp>
#include <troupe/error.hpp>
#include <troupe/file.hpp>
#include <troupe/gpu_stream.hpp>
#include <troupe/group.hpp>
#include <troupe/half.hpp>
#include <troupe/lane.hpp>
#include <troupe/layout.hpp>
#include <troupe/node.hpp>
#include <troupe/objects.hpp>
#include <troupe/options.hpp>
#include <troupe/ownership.hpp>
#include <troupe/partition.hpp>
#include <troupe/peer.hpp>
#include <troupe/persistent.hpp>
#include <troupe/reduction.hpp>
#include <troupe/region.hpp>
#include <troupe/request.hpp>
#include <troupe/settings.hpp>
#include <troupe/shared_array.hpp>
#include <troupe/spawn.hpp>
#include <troupe/stream.hpp>
#include <troupe/type_map.hpp>
#include <troupe/version.hpp>
#include <troupe/view.hpp>
