// Reads and writes, at each kind of position. All have finished when their calls return.

#include "implementations.hpp"
#include "mpi/files/transfer.hpp"
#include "mpi/point_to_point/status.hpp"

namespace troupe::mpi {
namespace {

enum class direction : std::uint8_t { read, write, write_together };

/// One read or write, once its buffer and the file's mode have been checked.
class file_access {
public:
  file_access(open_file& through, const data& buffer, direction way)
      : file_{through}, buffer_{buffer}, memory_{buffer.memory()}, way_{way},
        stored_bytes_{static_cast<std::int64_t>(memory_.size())} {
    through.ranks->failures.require_unrevoked();
    if (way == direction::read && (through.mode & MPI_MODE_WRONLY) != 0)
      refuse(MPI_ERR_ACCESS, "{:?} is open only for writing", through.path);
    if (way != direction::read)
      through.require_writable();
    if (through.view.converts != nullptr && stored_bytes_ != 0)
      stored_bytes_ =
          product_of(buffer.count,
                     as_stored(find<datatype>(buffer.type), through.view.converts.get())->size());
    if (stored_bytes_ % through.view.etype_bytes != 0)
      refuse(MPI_ERR_IO, "{} bytes are no whole etypes of {}", stored_bytes_,
             through.view.etype_bytes);
    if (stored_bytes_ != 0 && through.view.tile->size() == 0)
      refuse(MPI_ERR_IO, "the view has no bytes");
  }

  operation at(MPI_Offset position) const {
    if (position < 0)
      refuse(MPI_ERR_ARG, "the offset is {}", position);
    const std::int64_t first = product_of(position, file_.view.etype_bytes);
    const std::uint64_t bytes = way_ == direction::read ? read(first) : write(first);
    operation done;
    done.details().report = [bytes](MPI_Status& status) { set_bytes(status, bytes); };
    return done;
  }

  operation at_offset(MPI_Offset position) const {
    file_.require_random_access();
    return at(position);
  }

  operation at_own_pointer() const {
    file_.require_random_access();
    return at(file_.position.fetch_add(etypes()));
  }

  operation at_shared_pointer() const { return at(file_.advance_shared(etypes())); }

  operation in_rank_order() const {
    const group& ranks = file_.ranks->ranks;
    MPI_Offset end = etypes();
    ranks.scan(value(end), sum).wait();
    // The last rank knows the whole, and that all have made their earlier accesses.
    MPI_Offset start = ranks.rank() == ranks.size() - 1 ? file_.advance_shared(end) : 0;
    ranks.broadcast(ranks.size() - 1, value(start)).wait();
    return at(start + end - etypes());
  }

private:
  MPI_Offset etypes() const noexcept { return stored_bytes_ / file_.view.etype_bytes; }

  std::uint64_t read(std::int64_t first) const {
    if (file_.view.converts == nullptr || !file_.view.converts->read || stored_bytes_ == 0)
      return read_stream(file_, first, memory_);
    buffer stored{static_cast<std::size_t>(stored_bytes_)};
    const auto items =
        static_cast<MPI_Count>(read_stream(file_, first, stored)) / (stored_bytes_ / buffer_.count);
    if (items != 0)
      file_.view.converts->read(buffer_.part(0, items), stored);
    return memory_.size() / static_cast<std::uint64_t>(buffer_.count) *
           static_cast<std::uint64_t>(items);
  }

  std::uint64_t write(std::int64_t first) const {
    const bool converts =
        file_.view.converts != nullptr && file_.view.converts->write && stored_bytes_ != 0;
    buffer stored{converts ? static_cast<std::size_t>(stored_bytes_) : 0};
    if (converts)
      file_.view.converts->write(buffer_, stored);
    (way_ == direction::write ? write_stream : write_stream_together)(
        file_, first, converts ? layout{stored} : memory_);
    return memory_.size();
  }

  open_file& file_;
  data buffer_;
  layout memory_;
  direction way_;
  std::int64_t stored_bytes_;
};

} // namespace

operation read_at(open_file& from, MPI_Offset position, const data& into) {
  return file_access{from, into, direction::read}.at_offset(position);
}

operation read_next(open_file& from, const data& into) {
  return file_access{from, into, direction::read}.at_own_pointer();
}

operation read_shared(open_file& from, const data& into) {
  return file_access{from, into, direction::read}.at_shared_pointer();
}

operation read_ordered(open_file& from, const data& into) {
  return file_access{from, into, direction::read}.in_rank_order();
}

operation write_at(open_file& to, MPI_Offset position, const data& from) {
  return file_access{to, from, direction::write}.at_offset(position);
}

operation write_at_all(open_file& to, MPI_Offset position, const data& from) {
  return file_access{to, from, direction::write_together}.at_offset(position);
}

operation write_next(open_file& to, const data& from) {
  return file_access{to, from, direction::write}.at_own_pointer();
}

operation write_next_all(open_file& to, const data& from) {
  return file_access{to, from, direction::write_together}.at_own_pointer();
}

operation write_shared(open_file& to, const data& from) {
  return file_access{to, from, direction::write}.at_shared_pointer();
}

operation write_ordered(open_file& to, const data& from) {
  return file_access{to, from, direction::write}.in_rank_order();
}

} // namespace troupe::mpi
