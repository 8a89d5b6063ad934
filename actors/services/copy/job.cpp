#include "actors/services/copy/job.hpp"

#include "drivers/copies/open_file.hpp"
#include "drivers/gpu/gpu.hpp"
#include "protocols/copies/view_checks.hpp"
#include "protocols/shape.hpp"

namespace troupe::actors {

std::optional<detail::placement> copy_job::memory_at(copy_side side) const {
  const auto& loan = loans.at(static_cast<std::size_t>(side));
  return loan ? loan->where : std::nullopt;
}

std::optional<copies::wire_fault> copy_job::fault_in(const memory_lent& memory, peer self,
                                                     const drivers::gpu* gpus) {
  if (!memory.where)
    return copies::wire_fault{
        errc::invalid_key, self,
        "has no region with that key on this lane; it is wrong, or has been released"};
  if (!memory.is_permitted)
    return copies::wire_fault{errc::not_permitted, self,
                              "has a region whose rights do not allow it"};
  if (auto why = check_view(end_at(memory.loan.side), *memory.where, order().how.has_value(), self))
    return why;
  const detail::backing* const behind = detail::backing_of(*memory.where);
  if (behind != nullptr && behind->gpu != nullptr && behind->gpu.get() != gpus)
    return copies::wire_fault{errc::gpu_failed, self,
                              "has the memory of two GPU runtimes on one lane"};
  return std::nullopt;
}

std::optional<copies::file_identity> file_of(const detail::placement& memory, std::uint64_t host) {
  const detail::backing* const behind = detail::backing_of(memory);
  if (behind == nullptr || behind->file == nullptr)
    return std::nullopt;
  return copies::file_identity{host, behind->file->identity.first, behind->file->identity.second};
}

bool copy_job::overlaps(const detail::placement& from, std::uint64_t host) const {
  const auto to = memory_at(copy_side::to);
  return to && terms.file == file_of(*to, host) && ends_overlap(terms.copy, from, *to);
}

std::optional<copies::shared_block> copy_job::share(drivers::gpu& gpus) const {
  try {
    const detail::placement& source = *loans[0]->where;
    const drivers::device_scope on{gpus.runtime(), terms.copy.from->memory.index};
    if (const auto shared = gpus.runtime().share(source.base))
      return copies::shared_block{shared->handle, shared->offset, source.size,
                                  gpus.runtime().allocation_at(source.base)};
  } catch (const drivers::gpu_failure&) {
    // The first hop will meet the same failure, and report it.
  }
  return std::nullopt;
}

std::optional<detail::placement> copy_job::open(drivers::gpu& gpus, drivers::ipc_cache& mappings) {
  const copies::memory_id first = terms.buffers.empty() ? order().to.memory : terms.buffers.front();
  try {
    opened = mappings.open(gpus, other(), first.index, *terms.block);
  } catch (const drivers::gpu_failure&) {
    // The source will try another route, which reports the failure.
  }
  cannot_open = opened == nullptr;
  if (cannot_open)
    return std::nullopt;
  return detail::placement{static_cast<std::byte*>(opened.get()) + terms.block->offset,
                           terms.block->bytes};
}

} // namespace troupe::actors
