// MPI_Wait, MPI_Test and MPI_Request_get_status, for one request and for many.

#include "implementations.hpp"
#include "mpi/environment/error_codes.hpp"
#include "mpi/fault_tolerance/wildcards.hpp"
#include "mpi/point_to_point/quick.hpp"

namespace troupe::mpi {
namespace {

bool is_active(MPI_Request handle) {
  return handle == finished_send || (handle != MPI_REQUEST_NULL && requests.at(handle).is_active());
}

request* unfinished_in(MPI_Request handle) {
  return handle == finished_send || handle == MPI_REQUEST_NULL
             ? nullptr
             : requests.at(handle).work.unfinished();
}

/// Of a receive from any source that has not finished; see wildcards.hpp.
communicator* watched_by(MPI_Request handle) {
  return handle == finished_send || handle == MPI_REQUEST_NULL ? nullptr
                                                               : requests.at(handle).work.watched();
}

/// Whether a wait would end at once with `MPIX_ERR_PROC_FAILED_PENDING`.
bool is_held_up(MPI_Request handle) {
  communicator* const ranks = watched_by(handle);
  return ranks != nullptr && !ranks->failures.is_revoked() && ranks->failures.has_unacknowledged();
}

/// For a test, whose flag stays false.
void refuse_if_held_up(MPI_Request handle) {
  if (communicator* const ranks = watched_by(handle); ranks != nullptr && is_held_up(handle))
    refuse_wildcard(MPIX_ERR_PROC_FAILED_PENDING, *ranks);
}

/// Polls at most once.
bool have_finished(std::span<const MPI_Request> handles) {
  bool may_poll = true;
  for (const MPI_Request each : handles)
    while (request* const next = unfinished_in(each))
      if (!std::exchange(may_poll, false) || !next->test())
        return false;
  return true;
}

/// Waits, and gives the status. The request stays as it is.
void inspect(MPI_Request handle, MPI_Status* status) {
  if (handle != finished_send && is_active(handle))
    return requests.at(handle).work.conclude(status);
  set_empty(status);
  if (status != nullptr && handle != finished_send)
    status->MPI_ERROR = MPI_SUCCESS;
}

void end_request(MPI_Request& handle) {
  if (handle == finished_send || handle == MPI_REQUEST_NULL) {
    handle = MPI_REQUEST_NULL;
    return;
  }
  request_slot& slot = requests.at(handle);
  if (slot.again == nullptr) {
    handle = MPI_REQUEST_NULL;
    return requests.release(slot);
  }
  slot.again->is_active = false;
  const operation ended = std::move(slot.work);
}

// A constant handle is only inspected, and any other is completed.

void settle(const MPI_Request& handle, MPI_Status* status) {
  inspect(handle, status);
}

void settle(MPI_Request& handle, MPI_Status* status) {
  if (!quick::end_plain(handle, status != nullptr ? status : MPI_STATUS_IGNORE))
    wait(handle, status);
}

/// Settles several requests, and keeps their failures for one `MPI_ERR_IN_STATUS` at the end.
class status_list {
public:
  explicit status_list(MPI_Status* statuses) noexcept : statuses_{statuses} {}

  template <class Handle>
  void add(Handle& handle, std::size_t place) {
    MPI_Status* const status = statuses_ != nullptr ? statuses_ + place : nullptr;
    int code = MPI_SUCCESS;
    try {
      // The caller must hear of a failure, even if the other requests never finish.
      if (first_ && !have_finished({&handle, 1}))
        code = MPI_ERR_PENDING;
      else
        settle(handle, status);
    } catch (const failure& thrown) {
      code = noted_code(thrown, "a request has failed");
      if (!first_)
        first_.emplace(MPI_ERR_IN_STATUS, describe_code(code), thrown.owner).first_code = code;
    }
    if (status != nullptr)
      status->MPI_ERROR = code;
  }

  void finish() const {
    if (first_)
      throw failure{*first_};
  }

private:
  MPI_Status* statuses_;
  std::optional<failure> first_;
};

/// The one at `foremost` is settled before the others.
template <class Handle>
void settle_all(std::span<Handle> handles, MPI_Status* statuses, std::size_t foremost = 0) {
  status_list results{statuses};
  if (foremost < handles.size())
    results.add(handles[foremost], foremost);
  for (std::size_t place = 0; place < handles.size(); ++place)
    if (place != foremost)
      results.add(handles[place], place);
  results.finish();
}

bool has_met_failure(MPI_Request handle) {
  if (handle == finished_send || handle == MPI_REQUEST_NULL)
    return false;
  request& pending = requests.at(handle).work.pending;
  const auto why = pending.has_finished() ? pending.failure() : std::nullopt;
  return (why && is_survivable(*why)) || is_held_up(handle);
}

/// Waits for all, or until one has met a failure; the others may then never finish, since their
/// peers have turned to recovery. Returns its index, or else the number of them. It looks at all
/// only now and then, so that the cost does not grow with their square.
std::size_t await_all_or_failure(std::span<const MPI_Request> handles) {
  constexpr std::chrono::milliseconds time_between_looks{20};
  for (const MPI_Request each : handles)
    while (request* const next = unfinished_in(each))
      if (!next->wait_for(time_between_looks))
        if (const auto found = std::ranges::find_if(handles, has_met_failure);
            found != handles.end())
          return static_cast<std::size_t>(found - handles.begin());
  return handles.size();
}

/// Returns once one of `handles` has finished, or a communicator that one of them watches has news.
void await_any(std::span<const MPI_Request> handles) {
  std::vector<request*> awaited;
  std::vector<communicator*> watched;
  for (const MPI_Request each : handles) {
    if (!is_active(each))
      continue;
    request* const next = unfinished_in(each);
    if (next == nullptr)
      return;
    awaited.push_back(next);
    if (communicator* const ranks = watched_by(each);
        ranks != nullptr && std::ranges::count(watched, ranks) == 0)
      watched.push_back(ranks);
  }
  std::vector<request> watches;
  watches.reserve(watched.size());
  for (communicator* const each : watched) {
    awaited.push_back(&watches.emplace_back(each->failures.learn_and_watch()));
    if (each->failures.has_unacknowledged())
      return;
  }
  wait_any(std::span<request* const>{awaited});
}

struct request_scan {
  std::size_t found = 0;
  std::size_t active = 0;
  request* unfinished = nullptr; ///< Of the last that is active.
};

/// Fills `indices` with those of requests that have finished or are held up. It does not poll.
request_scan scan_requests(std::span<const MPI_Request> handles, std::span<int> indices) {
  request_scan seen;
  for (std::size_t index = 0; index < handles.size() && seen.found < indices.size(); ++index) {
    const MPI_Request each = handles[index];
    request_slot* const slot =
        each != finished_send && each != MPI_REQUEST_NULL ? &requests.at(each) : nullptr;
    if (slot != nullptr ? !slot->is_active() : each == MPI_REQUEST_NULL)
      continue;
    ++seen.active;
    seen.unfinished = slot != nullptr ? slot->work.unfinished() : nullptr;
    if (seen.unfinished == nullptr || (slot->work.more != nullptr && is_held_up(each)))
      indices[seen.found++] = static_cast<int>(index);
  }
  return seen;
}

/// As `scan_requests`, after one poll or, if it `blocks`, once there is such a request. Returns how
/// many; or nothing if none is active.
std::optional<std::size_t> find_finished(std::span<const MPI_Request> handles, bool blocks,
                                         std::span<int> indices) {
  for (bool may_poll = true;; may_poll = blocks) {
    const request_scan seen = scan_requests(handles, indices);
    if (seen.found != 0 || !may_poll)
      return seen.found;
    if (seen.unfinished == nullptr)
      return std::nullopt;
    if (blocks)
      await_any(handles);
    else if (!seen.unfinished->test() && seen.active == 1)
      return 0;
  }
}

/// Returns what the tests give as their flag.
template <class Handle>
bool settle_any(MPI_Count count, Handle* first, bool blocks, int& index, MPI_Status* status) {
  const auto handles = array_of(first, count, "array_of_requests");
  index = MPI_UNDEFINED;
  const auto found = find_finished(handles, blocks, {&index, 1});
  if (!found)
    inspect(MPI_REQUEST_NULL, status);
  else if (*found != 0)
    settle(handles[static_cast<std::size_t>(index)], status);
  return found != 0U;
}

template <class Handle>
void settle_some(MPI_Count count, Handle* first, bool blocks, int& settled, int* indices,
                 MPI_Status* statuses) {
  const auto handles = array_of(first, count, "array_of_requests");
  const auto places = array_of(indices, count, "array_of_indices");
  const auto found = find_finished(handles, blocks, places);
  settled = found ? static_cast<int>(*found) : MPI_UNDEFINED;
  status_list results{statuses};
  for (std::size_t place = 0; place < found.value_or(0); ++place)
    results.add(handles[static_cast<std::size_t>(places[place])], place);
  results.finish();
}

} // namespace

void wait(MPI_Request& handle, MPI_Status* status) {
  if (!is_active(handle))
    return inspect(MPI_REQUEST_NULL, status);
  try {
    inspect(handle, status);
  } catch (const failure&) {
    if (unfinished_in(handle) == nullptr)
      end_request(handle);
    throw;
  }
  end_request(handle);
}

void test(MPI_Request& handle, bool& flag, MPI_Status* status) {
  flag = have_finished({&handle, 1});
  if (flag)
    settle(handle, status);
  else
    refuse_if_held_up(handle);
}

void request_get_status(MPI_Request handle, bool& flag, MPI_Status* status) {
  flag = have_finished({&handle, 1});
  if (flag)
    inspect(handle, status);
  else
    refuse_if_held_up(handle);
}

void waitall(MPI_Count count, MPI_Request* handles, MPI_Status* statuses) {
  const auto all = array_of(handles, count, "array_of_requests");
  settle_all(all, statuses, this_process().outlives_losses ? await_all_or_failure(all) : 0);
}

void testall(MPI_Count count, MPI_Request* handles, bool& flag, MPI_Status* statuses) {
  const auto all = array_of(handles, count, "array_of_requests");
  flag = have_finished(all);
  if (flag)
    settle_all(all, statuses);
  else
    std::ranges::for_each(all, refuse_if_held_up);
}

void request_get_status_all(MPI_Count count, const MPI_Request* first, bool& flag,
                            MPI_Status* statuses) {
  const auto handles = array_of(first, count, "array_of_requests");
  flag = have_finished(handles);
  if (flag)
    settle_all(handles, statuses);
  else
    std::ranges::for_each(handles, refuse_if_held_up);
}

void waitany(MPI_Count count, MPI_Request* handles, int& index, MPI_Status* status) {
  settle_any(count, handles, true, index, status);
}

void testany(MPI_Count count, MPI_Request* handles, int& index, bool& flag, MPI_Status* status) {
  flag = true; // For one that has failed.
  flag = settle_any(count, handles, false, index, status);
}

void request_get_status_any(MPI_Count count, const MPI_Request* handles, int& index, bool& flag,
                            MPI_Status* status) {
  flag = true;
  flag = settle_any(count, handles, false, index, status);
}

void waitsome(MPI_Count count, MPI_Request* handles, int& settled, int* indices,
              MPI_Status* statuses) {
  settle_some(count, handles, true, settled, indices, statuses);
}

void testsome(MPI_Count count, MPI_Request* handles, int& settled, int* indices,
              MPI_Status* statuses) {
  settle_some(count, handles, false, settled, indices, statuses);
}

void request_get_status_some(MPI_Count count, const MPI_Request* handles, int& settled,
                             int* indices, MPI_Status* statuses) {
  settle_some(count, handles, false, settled, indices, statuses);
}

} // namespace troupe::mpi
