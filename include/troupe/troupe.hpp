// The whole public API except what needs CAF, which is in <troupe/actors.hpp>.
#pragma once

#include <troupe/active.hpp>
#include <troupe/attempt.hpp>
#include <troupe/buffer.hpp>
#include <troupe/collective.hpp>
#include <troupe/completion.hpp>
#include <troupe/copy.hpp>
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
#include <troupe/peer.hpp>
#include <troupe/reduction.hpp>
#include <troupe/region.hpp>
#include <troupe/request.hpp>
#include <troupe/shared_array.hpp>
#include <troupe/view.hpp>
