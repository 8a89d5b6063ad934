#pragma once

#include <cerrno>
#include <memory>
#include <system_error>

#include <infiniband/verbs.h>

namespace troupe::drivers::verbs {

struct destroy {
  void operator()(ibv_device** list) const noexcept { ::ibv_free_device_list(list); }
  void operator()(ibv_context* device) const noexcept { ::ibv_close_device(device); }
  void operator()(ibv_pd* domain) const noexcept { ::ibv_dealloc_pd(domain); }
  void operator()(ibv_td* domain) const noexcept { ::ibv_dealloc_td(domain); }
  void operator()(ibv_comp_channel* channel) const noexcept { ::ibv_destroy_comp_channel(channel); }
  void operator()(ibv_cq* queue) const noexcept { ::ibv_destroy_cq(queue); }
  void operator()(ibv_srq* queue) const noexcept { ::ibv_destroy_srq(queue); }
  void operator()(ibv_qp* pair) const noexcept { ::ibv_destroy_qp(pair); }
  void operator()(ibv_mr* region) const noexcept { ::ibv_dereg_mr(region); }
};

template <class Object>
using owned = std::unique_ptr<Object, destroy>;

/// Owns what `call` has made, or throws errno.
template <class Object>
owned<Object> own(Object* made, const char* call) {
  if (made == nullptr)
    throw std::system_error{errno, std::generic_category(), call};
  return owned<Object>{made};
}

/// For the calls that return their errno.
inline void check(int result, const char* call) {
  if (result != 0)
    throw std::system_error{result, std::generic_category(), call};
}

} // namespace troupe::drivers::verbs
