// Planned copies. Every mistake that can be seen on the caller's side is rejected here.

#include <algorithm>

#include <fmt/format.h>

#include "actors/api/posting.hpp"
#include "actors/services/copy/copy_service.hpp"
#include "actors/services/copy/messages.hpp"
#include "actors/transport/dependency_queue.hpp"
#include "collectives/kernels.hpp"
#include "drivers/copies/memories.hpp"
#include "drivers/copies/open_file.hpp"
#include "protocols/copies/footprint.hpp"

namespace troupe {
namespace {

using copies::pattern;
using detail::operation;
using protocols::region_terms;

template <class... Values>
[[noreturn]] void refuse_copy(errc code, fmt::format_string<Values...> text, Values&&... values) {
  throw error{code, fmt::format(text, std::forward<Values>(values)...)};
}

/// Turns a view into the source or the destination of a `copies::order`.
class end_maker {
public:
  end_maker(const detail::group_state& group, const detail::array& given, bool is_written)
      : group_{group}, given_{given}, is_written_{is_written}, name_{is_written ? "destination"
                                                                                : "source"} {}

  /// If the memory is the caller's and not a region, its placement is stored in `own`.
  copies::end make(detail::placement& own) {
    given_.key ? take_region(*given_.key) : take_own(own);
    take_dimensions();
    if (given_.indices != nullptr)
      take_indices(*given_.indices);
    const auto reach = end_.form.reach();
    if (!reach)
      refuse_copy(errc::invalid_argument, "the {}'s dimensions overflow 63 bits", name_);
    if (*reach > bytes_)
      refuse_copy(errc::out_of_bounds, "the {} reaches byte {}, but {} has only {}", name_, *reach,
                  memory_name(), bytes_);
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
    const auto kind = static_cast<memory_kind>(key.terms >> region_terms::kind_shift);
    const std::uint64_t index = key.terms >> region_terms::index_shift;
    if (!group_.members.contains(key.owner) || kind > memory_kind::file ||
        index >= copies::max_memory_index)
      refuse_copy(errc::invalid_key, "the {}'s key is not that of a member of this group", name_);
    if ((key.terms >> region_terms::copy_shift &
         (is_written_ ? region_terms::write : region_terms::read)) == 0)
      refuse_copy(errc::not_permitted, "the rights of the {}'s region do not allow it", name_);
    end_.memory = {key.owner, kind, static_cast<std::uint8_t>(index)};
    end_.lent_by = copies::lender::region;
    end_.secret = key.secret;
    end_.has_objects = (key.terms & region_terms::objects) != 0;
    if (!given_.is_plain && !end_.has_objects)
      refuse_copy(errc::mismatch,
                  "the {}'s type needs a serializer, but its region was not exposed as objects",
                  name_);
    bytes_ = key.bytes;
  }

  void take_own(detail::placement& own) {
    own = given_.where;
    const detail::backing* const behind = detail::backing_of(own);
    strides_ = own.form != nullptr ? own.form->strides() : nullptr;
    if (strides_ != nullptr)
      own = {own.base, strides_->range_bytes, own.form->narrowed(own.base, strides_->range_bytes)};
    if (!detail::is_one_block(own))
      refuse_copy(errc::invalid_argument,
                  "the {} is a list of blocks; give a view an index list in its place", name_);
    if (own.base == nullptr && own.form == nullptr && own.size != 0)
      refuse_copy(errc::invalid_argument, "the {} of {} bytes is null", name_, own.size);
    if (behind != nullptr && behind->file != nullptr &&
        !(is_written_ ? behind->file->writable : behind->file->readable))
      refuse_copy(errc::not_permitted, "{} is not open for {}", memory_name(),
                  is_written_ ? "writing" : "reading");
    end_.memory = group_.owner->known().memories->locate(own);
    end_.has_objects = behind != nullptr && behind->objects;
    bytes_ = own.size;
  }

  void take_dimensions() {
    const std::uint64_t element = given_.element_size;
    if (strides_ != nullptr && (given_.dimensions || strides_->element_size != element))
      refuse_copy(errc::invalid_argument,
                  "the {} is strided twice, or in another type; make the view of the whole range",
                  name_);
    const std::vector<dimension>* const listed =
        strides_ != nullptr ? &strides_->dimensions
                            : (given_.dimensions ? &*given_.dimensions : nullptr);
    end_.form.element = element;
    if (listed == nullptr) {
      if (bytes_ % element != 0)
        refuse_copy(errc::mismatch,
                    "{} has {} bytes, which are not whole elements of {} for the {}", memory_name(),
                    bytes_, element, name_);
      return end_.form.dimensions.push_back({bytes_ / element, element});
    }
    if (listed->size() > max_dimensions)
      refuse_copy(errc::limit_exceeded, "the {} has {} dimensions; the limit is {}", name_,
                  listed->size(), max_dimensions);
    // An overflow saturates, so that `reach` rejects it.
    const auto in_bytes = [&](std::uint64_t count) {
      return __builtin_mul_overflow(count, element, &count) ? ~std::uint64_t{0} : count;
    };
    end_.form.offset = in_bytes(given_.first);
    for (const auto [count, stride] : *listed)
      end_.form.dimensions.push_back({count, in_bytes(stride)});
  }

  void take_indices(const std::vector<std::uint64_t>& indices) {
    if (indices.size() > max_indices)
      refuse_copy(errc::limit_exceeded, "the {} has {} indices; the limit is {}", name_,
                  indices.size(), max_indices);
    if (end_.form.dimensions.empty())
      refuse_copy(errc::invalid_argument, "the {} has indices, but no dimension", name_);
    const std::uint64_t count = std::exchange(end_.form.dimensions[0].count, indices.size());
    const auto outside =
        std::ranges::find_if(indices, [&](std::uint64_t each) { return each >= count; });
    if (outside != indices.end())
      refuse_copy(
          errc::out_of_bounds,
          "the {}'s index {}, at position {} of its list, is outside its first dimension of {}",
          name_, *outside, outside - indices.begin(), count);
    end_.form.indices = given_.indices;
  }

  const detail::group_state& group_;
  const detail::array& given_;
  bool is_written_;
  const char* name_;
  copies::end end_;
  std::uint64_t bytes_ = 0;
  const detail::given_strides* strides_ = nullptr;
};

std::string describe_shape(const pattern& form) {
  std::vector<std::uint64_t> counts(std::max<std::size_t>(form.dimensions.size(), 1), 1);
  std::ranges::transform(form.dimensions, counts.begin(), &dimension::count);
  return fmt::to_string(fmt::join(counts, " x "));
}

/// Drops the dimensions of size 1. An empty pattern becomes one dimension of size 0.
void simplify(pattern& form) {
  if (form.elements() == 0)
    form = {form.element, 0, {{0, form.element}}};
  if (form.indices != nullptr && form.indices->size() == 1)
    form.offset += std::exchange(form.indices, nullptr)->front() * form.dimensions[0].stride;
  form.dimensions.erase(std::remove_if(form.dimensions.begin(), form.dimensions.end(),
                                       [](dimension each) { return each.count == 1; }),
                        form.dimensions.end());
}

/// Gives a one-dimensional pattern the shape of `other`, if they have equally many elements.
void fold_into(pattern& flat, const pattern& other) {
  if (flat.dimensions.size() != 1 || flat.indices != nullptr || flat.elements() != other.elements())
    return;
  flat.dimensions = pattern{flat.dimensions[0].stride, 0, other.dimensions}.packed().dimensions;
}

void agree_on_shape(copies::end& from, copies::end& to) {
  if (from.has_objects != to.has_objects)
    refuse_copy(errc::mismatch, "only its {} has objects with a serializer",
                from.has_objects ? "source" : "destination");
  if (!from.form.has_shape_of(to.form)) {
    fold_into(from.form, to.form);
    fold_into(to.form, from.form);
  }
  if (!from.form.has_shape_of(to.form))
    refuse_copy(errc::mismatch, "the source has {} elements, but the destination has {}",
                describe_shape(from.form), describe_shape(to.form));
}

void check_destination(const pattern& form, bool reduces) {
  const bool is_one_line = form.dimensions.size() == 1 && form.indices == nullptr;
  if (is_one_line && form.dimensions[0].stride != 0)
    return;
  const copies::footprint written{form};
  if (!written.is_nested())
    refuse_copy(errc::invalid_argument, "the destination's dimensions overlap or interleave; each "
                                        "stride must clear those below it");
  if (const auto twice = written.repeated_index(); twice && !reduces)
    refuse_copy(
        errc::invalid_argument,
        "the destination overlaps itself: it lists index {} twice, which only a reduction may",
        *twice);
}

void make_order(const detail::group_state& group, const detail::copy_work& work,
                const detail::array& to, actors::copy_operation& call) {
  copies::order& order = call.order;
  order.to = end_maker{group, to, true}.make(call.own[1]);
  simplify(order.to.form);
  if (work.from != nullptr) {
    order.from = end_maker{group, work.from->get(), false}.make(call.own[0]);
    simplify(order.from->form);
    agree_on_shape(*order.from, order.to);
  }
  check_destination(order.to.form, work.how.has_value());
  if (order.to.has_objects && (work.how || work.from == nullptr))
    refuse_copy(errc::invalid_argument,
                "objects with a serializer cannot be filled, or reduced into");
  if (work.how && collectives::kernel_for(work.type, *work.how) == nullptr)
    refuse_copy(errc::invalid_argument,
                "its elements have no such reduction; a bitwise operator needs integers");
  order.value.assign(work.value.begin(), work.value.end());
  order.how = work.how;
  order.type = work.type;
  order.only_plans = work.only_plans;
}

/// For `stream_waits`: the copy has been queued on the GPU's stream by the time this returns.
void put_on_stream(actors::copy_operation& op, const copy_options& options) {
  copies::order& order = op.order;
  const actors::environment& known = op.group->owner->known();
  if (!options.stream || options.after != nullptr || order.source() != known.self ||
      order.to.memory.node != known.self)
    refuse_copy(errc::invalid_argument,
                "stream_waits needs a stream, both ends on this node, and no request to wait for");
  order.on_stream = options.stream;
  if (known.home.visit(true, [&] {
        known.home.see_through(op.group->owner->node(),
                               actors::for_service<actors::copy_service>(op));
      }))
    return;
  if (!known.home.has_stopped())
    refuse_copy(errc::would_deadlock, "stream_waits would have this handler wait for a lane");
  actors::reject_closed(op);
}

} // namespace

operation* group::post_copy(const detail::copy_work& work, detail::copy_end&& to,
                            const copy_options& options) const {
  auto& op = actors::make_operation<actors::copy_operation>(state_);
  op.detachable = work.only_plans ||
                  (to.get().detachable && (work.from == nullptr || work.from->get().detachable));
  op.elaborate().container = std::move(to.owner);
  if (work.from != nullptr)
    op.source_owner = std::move(work.from->owner);
  if (work.only_plans)
    op.answer = &actors::give_result(op, copy_plan{});
  actors::set_deadline(op, options.deadline);
  try {
    make_order(*state_, work, to.get(), op);
    op.bytes = op.order.to.form.bytes();
    if (options.stream_waits) {
      put_on_stream(op, options);
      return &op;
    }
  } catch (const error& failure) {
    actors::reject(op, {static_cast<errc>(failure.code().value()), failure.what()});
    return &op;
  }
  if (!actors::await_stream(op, options.stream, {&op.own.front(), &op.own.back()}))
    return &op;
  if (operation* const earlier =
          options.after != nullptr
              ? detail::access::operation_of(const_cast<request&>(*options.after))
              : nullptr) {
    if (op.more().awaits == nullptr)
      op.elaborate().awaits = std::make_shared<actors::precondition>();
    op.more().awaits->request.reset(actors::retain(*earlier));
  }
  actors::posting{}(actors::for_service<actors::copy_service>(op));
  return &op;
}

} // namespace troupe
