#include "mpi/point_to_point/request.hpp"

#include <list>

#include "implementations.hpp"

namespace troupe::mpi {
namespace {

constexpr handle_kind request_kind{MPI_REQUEST_NULL, MPI_ERR_REQUEST, "request"};

/// Requests that were freed while active. Their buffers are the user's, so they cannot be detached.
struct freed_requests {
  std::mutex mutex;
  std::list<request_slot*> slots;
  std::size_t sweep_at = 16;
};

freed_requests& freed() {
  static freed_requests& all = *new freed_requests;
  return all;
}

} // namespace

void refuse_request(MPI_Request handle) {
  refuse_handle(request_kind, handle);
}

request_slot& request_table::take_slowly() {
  const std::lock_guard lock{mutex_};
  request_slot*& list = is_multithreaded ? shared_free_ : tables.free_slots;
  if (list != nullptr)
    return pop(list);
  if (used_chunks_ == chunks_.size())
    refuse(MPI_ERR_NO_MEM, "every handle for a request is in use; complete some");
  auto* const chunk = new request_slot[chunk_size];
  for (unsigned index = chunk_size; index-- != 0;) {
    chunk[index].own_handle =
        static_cast<int>(made_bit | MPI_REQUEST_NULL | (used_chunks_ * chunk_size + index));
    push(list, chunk[index]);
  }
  chunks_.at(used_chunks_++) = chunk;
  return pop(list);
}

void request_table::share_between_threads() {
  const std::lock_guard lock{mutex_};
  if (!is_multithreaded.exchange(true))
    shared_free_ = std::exchange(tables.free_slots, nullptr);
}

void request_table::give_back_slowly(request_slot& slot) noexcept {
  const std::lock_guard lock{mutex_};
  push(shared_free_, slot);
}

void request_table::release(request_slot& slot) {
  const operation ended = std::exchange(slot.work, {{}, 0});
  slot.again.reset();
  give_back(slot);
  if (ended.more != nullptr && ended.more->retire)
    ended.more->retire();
}

MPI_Request track(operation&& started, int owner) {
  request_slot& slot = requests.take();
  slot.work = std::move(started);
  if (slot.work.owner == 0)
    slot.work.owner = owner;
  return slot.handle;
}

MPI_Request track(persistence again, int owner) {
  auto kept = std::make_unique<persistence>(std::move(again));
  const MPI_Request made = track(operation{}, owner);
  requests.at(made).again = std::move(kept);
  return made;
}

void sweep_freed_requests() {
  std::vector<request_slot*> ended;
  {
    const std::lock_guard lock{freed().mutex};
    freed().slots.remove_if([&](request_slot* each) {
      return each->work.unfinished() == nullptr && ended.emplace_back(each) != nullptr;
    });
    freed().sweep_at = 16 + 2 * freed().slots.size();
  }
  for (request_slot* const each : ended)
    requests.release(*each);
}

void request_free(MPI_Request& handle) {
  request_slot* const slot = handle != finished_send ? &requests.at(handle) : nullptr;
  handle = MPI_REQUEST_NULL;
  if (slot == nullptr)
    return;
  if (slot->work.unfinished() == nullptr)
    return requests.release(*slot);
  std::unique_lock lock{freed().mutex};
  freed().slots.push_back(slot);
  if (freed().slots.size() < freed().sweep_at)
    return;
  lock.unlock();
  sweep_freed_requests();
}

void cancel(MPI_Request& handle) {
  if (handle == finished_send)
    return;
  operation& work = requests.at(handle).work;
  if (work.more != nullptr && work.more->cancel)
    work.more->cancel(work.pending.has_finished());
  else if (work.more == nullptr || (work.more->watched != nullptr && work.more->others.empty()))
    work.pending.start_cancel();
}

void start(MPI_Request& handle) {
  request_slot* const slot = handle != finished_send ? &requests.at(handle) : nullptr;
  if (slot == nullptr || slot->again == nullptr)
    refuse(MPI_ERR_REQUEST, "the request is not persistent");
  const int owner = slot->work.owner;
  if (slot->again->is_active)
    throw failure{MPI_ERR_REQUEST, "the request is active already", owner};
  try {
    slot->work = slot->again->start();
  } catch (const std::exception& thrown) {
    throw failure_of(thrown, owner);
  }
  slot->work.owner = owner;
  slot->again->is_active = true;
}

void startall(MPI_Count count, MPI_Request* handles) {
  std::ranges::for_each(array_of(handles, count, "array_of_requests"), start);
}

void grequest_start(MPI_Grequest_query_function* query, MPI_Grequest_free_function* release,
                    MPI_Grequest_cancel_function* stop, void* state, MPI_Request& made) {
  promise done{"a generalized request, until MPI_Grequest_complete"};
  operation started{std::move(done.awaited)};
  operation_details& more = started.details();
  more.promise = done.number;
  if (query != nullptr)
    more.report = [=](MPI_Status& status) {
      const int kept = status.MPI_ERROR;
      const int code = query(state, &status);
      status.MPI_ERROR = kept;
      check_callback(code, "query function of a generalized request");
    };
  if (release != nullptr)
    more.retire = [=] { check_callback(release(state), "free function of a generalized request"); };
  if (stop != nullptr)
    more.cancel = [=](bool is_finished) {
      check_callback(stop(state, is_finished ? 1 : 0), "cancel function of a generalized request");
    };
  made = track(std::move(started), 0);
}

void grequest_complete(MPI_Request handle) {
  const request_slot& slot = requests.at(handle);
  if (slot.work.more == nullptr || slot.work.more->promise == 0)
    refuse(MPI_ERR_REQUEST, "it is no generalized request, or has been completed already");
  // Another thread may free the request as soon as this has been received.
  const std::uint64_t number = std::exchange(slot.work.more->promise, 0);
  this_process().self.send(0, number, std::span<const std::byte>{}, {.synchronous = true}).wait();
  sweep_freed_requests();
}

} // namespace troupe::mpi
