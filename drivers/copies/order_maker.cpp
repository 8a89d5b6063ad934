#include "drivers/copies/order_maker.hpp"

#include <cstdint>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "collectives/kernels.hpp"
#include "drivers/copies/open_file.hpp"
#include "protocols/copies/shapes.hpp"
#include "protocols/rma/header.hpp"
#include "protocols/shape.hpp"

namespace troupe::drivers {
namespace {

/// Turns a view into the source or the destination of a `copies::order`.
class end_maker {
public:
  end_maker(const protocols::membership& members, const memories& local, const detail::array& given,
            bool is_written)
      : members_{members}, local_{local}, given_{given},
        is_written_{is_written}, name_{is_written ? "destination" : "source"} {}

  /// If the memory is the caller's and not a region, its placement is stored in `own`.
  copies::end make(detail::placement& own) {
    given_.key ? take_region(*given_.key) : take_own(own);
    end_.form = copies::lay_out(given_, {bytes_, memory_name(), strides_}, name_);
    return std::move(end_);
  }

private:
  std::string memory_name() const {
    if (const auto* const behind = detail::backing_of(given_.where);
        behind != nullptr && behind->file != nullptr)
      return fmt::format("the file {:?}", behind->file->path);
    return end_.memory.kind == memory_kind::file ? "its file" : "its memory";
  }

  void take_region(const region_key& key) {
    using protocols::region_terms;
    const auto kind = static_cast<memory_kind>(key.terms >> region_terms::kind_shift);
    const std::uint64_t index = key.terms >> region_terms::index_shift;
    if (!members_.contains(key.owner) || kind > memory_kind::file ||
        index >= copies::max_memory_index)
      copies::refuse_copy(errc::invalid_key, "the {}'s key is not that of a member of this group",
                          name_);
    if ((key.terms >> region_terms::copy_shift &
         (is_written_ ? region_terms::write : region_terms::read)) == 0)
      copies::refuse_copy(errc::not_permitted, "the rights of the {}'s region do not allow it",
                          name_);
    end_.memory = {key.owner, kind, static_cast<std::uint8_t>(index)};
    end_.lent_by = copies::lender::region;
    end_.secret = key.secret;
    end_.has_objects = (key.terms & region_terms::objects) != 0;
    if (!given_.is_plain && !end_.has_objects)
      copies::refuse_copy(
          errc::mismatch,
          "the {}'s type needs a serializer, but its region was not exposed as objects", name_);
    bytes_ = key.bytes;
  }

  void take_own(detail::placement& own) {
    own = given_.where;
    const detail::backing* const behind = detail::backing_of(own);
    strides_ = own.form != nullptr ? own.form->strides() : nullptr;
    if (strides_ != nullptr)
      own = {own.base, strides_->range_bytes, own.form->narrowed(own.base, strides_->range_bytes)};
    if (!detail::is_one_block(own))
      copies::refuse_copy(errc::invalid_argument,
                          "the {} is a list of blocks; give a view an index list in its place",
                          name_);
    if (own.base == nullptr && own.form == nullptr && own.size != 0)
      copies::refuse_copy(errc::invalid_argument, "the {} of {} bytes is null", name_, own.size);
    if (behind != nullptr && behind->file != nullptr &&
        !(is_written_ ? behind->file->writable : behind->file->readable))
      copies::refuse_copy(errc::not_permitted, "{} is not open for {}", memory_name(),
                          is_written_ ? "writing" : "reading");
    end_.memory = local_.locate(own);
    end_.has_objects = behind != nullptr && behind->objects;
    bytes_ = own.size;
  }

  const protocols::membership& members_;
  const memories& local_;
  const detail::array& given_;
  bool is_written_;
  const char* name_;
  copies::end end_;
  std::uint64_t bytes_ = 0;
  const detail::given_strides* strides_ = nullptr;
};

} // namespace

void make_order(const protocols::membership& members, const memories& local,
                const detail::copy_work& work, const detail::array& to, copies::order& order,
                std::array<detail::placement, 2>& own) {
  order.to = end_maker{members, local, to, true}.make(own[1]);
  copies::simplify(order.to.form);
  if (work.from != nullptr) {
    order.from = end_maker{members, local, work.from->get(), false}.make(own[0]);
    copies::simplify(order.from->form);
    copies::agree_on_shape(*order.from, order.to);
  }
  copies::check_destination(order.to.form, work.how.has_value());
  if (order.to.has_objects && (work.how || work.from == nullptr))
    copies::refuse_copy(errc::invalid_argument,
                        "objects with a serializer cannot be filled, or reduced into");
  if (work.how && collectives::kernel_for(work.type, *work.how) == nullptr)
    copies::refuse_copy(errc::invalid_argument,
                        "its elements have no such reduction; a bitwise operator needs integers");
  order.value.assign(work.value.begin(), work.value.end());
  order.how = work.how;
  order.type = work.type;
  order.only_plans = work.only_plans;
}

} // namespace troupe::drivers
