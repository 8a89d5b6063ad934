// Partitioned sends and receives. The whole message leaves once its last partition is ready.

#include <troupe/completion.hpp>

#include "mpi/point_to_point/messages.hpp"

namespace troupe::mpi {

class partitions : public std::enable_shared_from_this<partitions> {
public:
  partitions(MPI_Count count, layout memory, communicator& ranks, int rank, int tag, bool sends)
      : count_{count}, memory_{std::move(memory)}, ranks_{ranks.internal},
        peer_{rank != MPI_PROC_NULL ? ranks.peer_at(rank) : rank}, user_tag_{tag}, source_{rank},
        sends_{sends} {
    // The nth send that is made for a peer and a tag matches the nth receive.
    const std::uint64_t pair =
        mix(mix(static_cast<std::uint64_t>(peer_), sent_tag(tag)), sends ? 1 : 0);
    const std::lock_guard lock{objects_mutex()};
    tag_ = communicator::tag_for(internal_tag::partitioned,
                                 ++ranks.counts[pair] << 31 | sent_tag(tag));
  }

  operation start() {
    const std::lock_guard lock{mutex_};
    is_ready_.assign(static_cast<std::size_t>(count_), false);
    unready_ = count_;
    if (peer_ == MPI_PROC_NULL)
      return {};
    if (sends_)
      return start_send();
    return start_receive();
  }

  void mark_ready(MPI_Count index) {
    const std::lock_guard lock{mutex_};
    if (!sends_)
      refuse(MPI_ERR_REQUEST, "the request is a partitioned receive, and not a send");
    if (is_ready_[checked(index)])
      refuse(MPI_ERR_REQUEST, "partition {} is ready already", index);
    is_ready_[checked(index)] = true;
    if (--unready_ == 0 && peer_ != MPI_PROC_NULL)
      send_all();
  }

  /// Threads may ask at once, but only one may use the request.
  bool has_arrived(int index, operation& work) {
    const std::lock_guard lock{mutex_};
    if (sends_)
      refuse(MPI_ERR_REQUEST, "it is no partitioned receive");
    checked(index);
    return work.pending.test();
  }

private:
  std::size_t checked(MPI_Count index) const {
    if (index < 0 || index >= count_)
      refuse(MPI_ERR_ARG, "there is no partition {} among {}", index, count_);
    return static_cast<std::size_t>(index);
  }

  operation start_send() {
    promise sent{"a partitioned send, until MPI_Pready and its receive"};
    promise_ = sent.number;
    failed_.reset();
    operation started{std::move(sent.awaited)};
    started.details().then = [self = shared_from_this()] {
      if (self->failed_)
        throw error{*self->failed_};
    };
    if (count_ == 0)
      send_all();
    return started;
  }

  operation start_receive() {
    operation started{ranks_.recv(peer_, tag_, memory_), 0};
    started.details().report = [source = source_, tag = user_tag_](MPI_Status& status) {
      status.MPI_SOURCE = source;
      status.MPI_TAG = tag;
    };
    return started;
  }

  void send_all() {
    ranks_.send(peer_, tag_, borrow(memory_))
        .signal(handler{[self = shared_from_this()](event sent) {
          self->failed_ = std::move(sent.failure);
          promise::fulfil(self->promise_);
        }});
  }

  MPI_Count count_;
  layout memory_;
  group ranks_;
  int peer_;
  int user_tag_;
  int source_;
  bool sends_;
  std::uint64_t tag_ = 0;
  std::mutex mutex_;
  std::vector<bool> is_ready_;
  MPI_Count unready_ = 0;
  // The handler of the send uses these two, until it has fulfilled the promise.
  std::uint64_t promise_ = 0;
  std::optional<error> failed_;
};

namespace {

MPI_Request make_partitioned(const void* address, MPI_Count count, MPI_Count length,
                             const datatype& type, int rank, int tag, communicator& ranks,
                             bool sends) {
  const data all{address, product_of(count, counted(length, "count")), type.handle};
  const auto parts = std::make_shared<partitions>(count, all.memory(), ranks, rank, tag, sends);
  return track(persistence{[parts] { return parts->start(); }, parts}, ranks.handle);
}

request_slot& partitioned(MPI_Request handle) {
  request_slot& slot = requests.at(handle);
  if (slot.again == nullptr || slot.again->parts == nullptr)
    refuse(MPI_ERR_REQUEST, "the request is not partitioned");
  return slot;
}

} // namespace

void psend_init(const void* address, MPI_Count count, MPI_Count length, datatype& type, int rank,
                int tag, communicator& ranks, const hints& /*given_hints*/, MPI_Request& made) {
  made = make_partitioned(address, count, length, type, rank, tag, ranks, true);
}

void precv_init(void* address, MPI_Count count, MPI_Count length, datatype& type, int rank, int tag,
                communicator& ranks, const hints& /*given_hints*/, MPI_Request& made) {
  made = make_partitioned(address, count, length, type, rank, tag, ranks, false);
}

void pready_range(int first, int last, MPI_Request handle) {
  const request_slot& slot = partitioned(handle);
  if (!slot.is_active())
    refuse(MPI_ERR_REQUEST, "the request has not been started");
  const std::shared_ptr<partitions> parts = slot.again->parts;
  for (MPI_Count index = first; index <= last; ++index)
    parts->mark_ready(index);
}

void pready(int index, MPI_Request handle) {
  pready_range(index, index, handle);
}

void pready_list(MPI_Count count, const int* indices, MPI_Request handle) {
  for (const int index : array_of(indices, count, "array_of_partitions"))
    pready(index, handle);
}

void parrived(MPI_Request handle, int index, bool& flag) {
  flag = handle == MPI_REQUEST_NULL ||
         partitioned(handle).again->parts->has_arrived(index, partitioned(handle).work);
}

} // namespace troupe::mpi
