#include <troupe/error.hpp>

namespace troupe {
namespace {

class category final : public std::error_category {
public:
  const char* name() const noexcept override { return "troupe"; }

  std::string message(int code) const override {
    switch (static_cast<errc>(code)) {
    case errc::cancelled:
      return "cancelled";
    case errc::timed_out:
      return "timed out";
    case errc::truncated:
      return "message truncated";
    case errc::peer_lost:
      return "peer lost";
    case errc::invalid_rank:
      return "invalid rank";
    case errc::invalid_argument:
      return "invalid argument";
    case errc::invalid_setting:
      return "invalid setting";
    case errc::limit_exceeded:
      return "limit exceeded";
    case errc::out_of_memory:
      return "out of memory";
    case errc::would_deadlock:
      return "would deadlock";
    case errc::closed:
      return "node closed";
    case errc::cannot_join:
      return "cannot join";
    case errc::mismatch:
      return "ranks disagree";
    case errc::unknown_name:
      return "unknown name";
    case errc::name_taken:
      return "name taken";
    case errc::wrong_interface:
      return "wrong interface";
    case errc::undecodable:
      return "undecodable message";
    case errc::invalid_key:
      return "invalid key";
    case errc::out_of_bounds:
      return "out of bounds";
    case errc::not_permitted:
      return "not permitted";
    case errc::misaligned:
      return "misaligned";
    case errc::no_route:
      return "no route";
    case errc::io_failed:
      return "file failure";
    case errc::gpu_failed:
      return "GPU failure";
    case errc::internal:
      return "internal failure";
    case errc::no_quorum:
      return "outside the majority";
    case errc::revoked:
      return "group revoked";
    }
    return "unknown error";
  }
};

} // namespace

const std::error_category& error_category() noexcept {
  static const category instance;
  return instance;
}

} // namespace troupe
