#include "mpi/files/open_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>

#include "implementations.hpp"
#include "mpi/environment/process.hpp"

namespace troupe::mpi {
namespace {

int class_of_errno(int number) noexcept {
  switch (number) {
  case ENOENT:
    return MPI_ERR_NO_SUCH_FILE;
  case EEXIST:
    return MPI_ERR_FILE_EXISTS;
  case EACCES:
  case EPERM:
    return MPI_ERR_ACCESS;
  case EROFS:
    return MPI_ERR_READ_ONLY;
  case ENOSPC:
    return MPI_ERR_NO_SPACE;
  case EDQUOT:
    return MPI_ERR_QUOTA;
  case ENAMETOOLONG:
  case ENOTDIR:
  case EISDIR:
  case ELOOP:
    return MPI_ERR_BAD_FILE;
  case EBUSY:
  case ETXTBSY:
    return MPI_ERR_FILE_IN_USE;
  default:
    return MPI_ERR_IO;
  }
}

[[noreturn]] void refuse_errno(int number, const char* action, const std::string& path) {
  refuse(class_of_errno(number), "cannot {} {:?}: {}", action, path,
         std::generic_category().message(number));
}

int errno_of(int result) noexcept {
  return result < 0 ? errno : 0;
}

/// Programs that were written for ROMIO may name a file system before the path.
std::string path_in(std::string_view name) {
  for (const std::string_view prefix : {"ufs:", "nfs:", "lustre:", "gpfs:", "xfs:", "panfs:"})
    if (name.starts_with(prefix))
      return std::string{name.substr(prefix.size())};
  return std::string{name};
}

/// Collective. `what` names the ranks' values in the error.
void require_same_on_all(std::int64_t own, const group& ranks, const char* what) {
  std::array range{own, -own};
  ranks.allreduce(range, max).wait();
  if (range[0] != -range[1])
    refuse(MPI_ERR_NOT_SAME, "the ranks have different {}, such as {} and {}", what, range[0],
           -range[1]);
}

void check_mode(int mode, const group& ranks) {
  require_same_on_all(mode, ranks, "modes");
  const auto has = [mode](int bits) { return (mode & bits) != 0; };
  if (!std::has_single_bit(
          static_cast<unsigned>(mode & (MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR))))
    refuse(MPI_ERR_AMODE, "the mode needs just one of MPI_MODE_RDONLY, _WRONLY and _RDWR");
  if (has(MPI_MODE_RDONLY) && has(MPI_MODE_CREATE | MPI_MODE_EXCL))
    refuse(MPI_ERR_AMODE, "a file that is only read cannot be created");
  if (has(MPI_MODE_RDWR) && has(MPI_MODE_SEQUENTIAL))
    refuse(MPI_ERR_AMODE, "a sequential file cannot be both read and written");
}

/// Rank 0 goes first, so that just one rank creates the file.
void open_on_all(open_file& made, bool have_one_name) {
  const auto open_with = [&](int more) {
    const int access = (made.mode & MPI_MODE_RDWR) != 0     ? O_RDWR
                       : (made.mode & MPI_MODE_WRONLY) != 0 ? O_WRONLY
                                                            : O_RDONLY;
    made.file = descriptor{::open(made.path.c_str(), access | more | O_CLOEXEC, 0666)};
    struct stat facts {};
    if (!made.file || ::fstat(made.file.get(), &facts) != 0)
      return errno;
    return S_ISDIR(facts.st_mode) ? EISDIR : 0;
  };
  const int creation = (made.mode & MPI_MODE_EXCL) != 0 ? O_CREAT | O_EXCL : O_CREAT;
  const bool is_first = made.ranks->rank() == 0;
  made.agree_on(is_first ? open_with((made.mode & MPI_MODE_CREATE) != 0 ? creation : 0) : 0,
                "open");
  try {
    made.agree_on(is_first ? 0 : open_with(0), "open");
  } catch (const failure& thrown) {
    if (have_one_name || thrown.code != MPI_ERR_NO_SUCH_FILE)
      throw;
    refuse(MPI_ERR_NOT_SAME,
           "the ranks name different files, such as {:?}; open one for each rank on MPI_COMM_SELF",
           made.path);
  }
}

void require_resizable(const open_file& changed, MPI_Offset size) {
  if (size < 0)
    refuse(MPI_ERR_ARG, "the size is {}", size);
  changed.require_writable();
  require_same_on_all(size, changed.ranks->ranks, "sizes");
}

/// Whether all lower ranks have failed, as far as this rank knows.
bool is_first_survivor(communicator& ranks) {
  ranks.failures.learn();
  const std::vector<peer> failed = ranks.failures.failed();
  return std::ranges::all_of(
      std::span{ranks.local->members}.first(static_cast<std::size_t>(ranks.rank())),
      [&](peer each) { return std::ranges::count(failed, each) != 0; });
}

} // namespace

void open_file::fail(int number, const char* action) const {
  refuse_errno(number, action, path);
}

void open_file::agree_on(int number, const char* action) const {
  ranks->ranks.allreduce(value(number), max).wait();
  if (number != 0)
    fail(number, action);
}

void open_file::on_first_rank(const char* action, const std::function<int()>& work) const {
  ranks->ranks.barrier().wait();
  agree_on(ranks->rank() == 0 ? work() : 0, action);
}

MPI_Offset open_file::size() const {
  const off_t end = ::lseek(file.get(), 0, SEEK_END);
  if (end < 0)
    fail(errno, "measure");
  return end;
}

void open_file::require_writable() const {
  if ((mode & MPI_MODE_RDONLY) != 0)
    refuse(MPI_ERR_READ_ONLY, "{:?} is open only for reading", path);
}

void open_file::require_random_access() const {
  if ((mode & MPI_MODE_SEQUENTIAL) != 0)
    refuse(MPI_ERR_UNSUPPORTED_OPERATION, "{:?} is sequential, and has only a shared pointer",
           path);
}

MPI_Offset open_file::advance_shared(MPI_Offset distance) const {
  return static_cast<MPI_Offset>(
      ranks->ranks.fetch_add(shared_key, 0, static_cast<std::uint64_t>(distance)).take());
}

MPI_Offset open_file::move_shared(const std::function<MPI_Offset(MPI_Offset)>& place) const {
  ranks->ranks.barrier().wait();
  std::array<MPI_Offset, 2> from_and_to{};
  // The other ranks wait for the broadcast, so a failure here must reach them through it.
  std::exception_ptr thrown;
  if (ranks->rank() == 0) {
    from_and_to[0] = advance_shared(0);
    try {
      from_and_to[1] = place(from_and_to[0]);
    } catch (const failure&) {
      thrown = std::current_exception();
      from_and_to[1] = -1;
    }
    if (from_and_to[1] >= 0)
      advance_shared(from_and_to[1] - from_and_to[0]);
  }
  ranks->ranks.broadcast(0, from_and_to).wait();
  if (thrown != nullptr)
    std::rethrow_exception(thrown);
  if (from_and_to[1] < 0)
    refuse(MPI_ERR_ARG, "the shared pointer would leave the range of offsets");
  return from_and_to[0];
}

std::optional<operation>& begin_split(open_file& through) {
  if (through.split)
    refuse(MPI_ERR_IO, "another split collective on {:?} has not been ended", through.path);
  return through.split;
}

void end_split(open_file& through, const void* /*buffer*/, MPI_Status* status) {
  std::optional<operation> begun = std::exchange(through.split, std::nullopt);
  if (!begun)
    refuse(MPI_ERR_IO, "no split collective on {:?} has begun", through.path);
  begun->conclude(status);
}

void file_open(communicator& ranks, std::string_view name, int mode, const hints& given_hints,
               MPI_File& handle) {
  handle = nullptr;
  const auto made = make<open_file>();
  made->inherit_handler(file_or_default(nullptr));
  made->path = path_in(name);
  const auto duplicate = ranks.intra().fork(fmt::format("the file {:?}", made->path));
  // Opening is a collective of the parent communicator, so that revoking the parent ends it.
  made->ranks = share(ranks);
  made->mode = mode;
  made->given_hints = given_hints;
  const group own =
      ranks.ranks.named(fmt::format("MPI_File_open of {:?}, on {}", made->path, ranks.label));
  check_mode(mode, own);
  const std::size_t hash = std::hash<std::string>{}(made->path);
  std::array hashes{hash, ~hash};
  own.allreduce(hashes, max).wait();
  open_on_all(*made, hashes[0] == ~hashes[1]);
  // The program may change its folder before the file is closed.
  if ((mode & MPI_MODE_DELETE_ON_CLOSE) != 0)
    made->path = std::filesystem::absolute(made->path);
  made->view.etype = made->view.filetype = made->view.tile = share(find<datatype>(MPI_BYTE));
  struct {
    region_key key;
    MPI_Offset position;
  } start{};
  if ((mode & MPI_MODE_APPEND) != 0)
    made->on_first_rank("append to", [&] {
      start.position = ::lseek(made->file.get(), 0, SEEK_END);
      return start.position < 0 ? errno : 0;
    });
  if (own.rank() == 0) {
    made->shared_position = this_process().host.allocate<std::uint64_t>(1);
    made->shared_position[0] = static_cast<std::uint64_t>(start.position);
    made->exposed = duplicate->ranks.expose(made->shared_position);
    start.key = made->exposed.key();
  }
  try {
    own.broadcast(0, value(start)).wait();
  } catch (const error&) {
    // Other ranks may have the file by now, and would wait for this rank.
    duplicate->failures.revoke();
    throw;
  }
  made->ranks = duplicate;
  made->shared_key = start.key;
  made->position = start.position;
  handle = file_of_handle(hand_out(*made));
}

void file_close(MPI_File& handle) {
  int number = handle_of_file(handle);
  const auto closed = share(find<open_file>(number));
  // A network file system reports here what it could not write.
  const int failed = errno_of(::close(closed->file.release()));
  take_back(*closed, open_file::kind, number);
  handle = nullptr;
  try {
    closed->agree_on(failed, "close");
  } catch (const error& thrown) {
    if (!is_survivable(thrown))
      throw;
    closed->exposed.release().wait();
    if ((closed->mode & MPI_MODE_DELETE_ON_CLOSE) != 0 && is_first_survivor(*closed->ranks))
      ::unlink(closed->path.c_str());
    if (failed != 0)
      closed->fail(failed, "close");
    return;
  }
  closed->exposed.release().wait();
  if ((closed->mode & MPI_MODE_DELETE_ON_CLOSE) != 0)
    closed->on_first_rank("delete", [&] {
      return ::unlink(closed->path.c_str()) != 0 && errno != ENOENT ? errno : 0;
    });
}

void file_delete(std::string_view name, const hints& /*given_hints*/) {
  if (const std::string path = path_in(name); ::unlink(path.c_str()) != 0)
    refuse_errno(errno, "delete", path);
}

void file_set_size(open_file& changed, MPI_Offset size) {
  require_resizable(changed, size);
  changed.on_first_rank("resize", [&] { return errno_of(::ftruncate(changed.file.get(), size)); });
}

void file_preallocate(open_file& changed, MPI_Offset size) {
  require_resizable(changed, size);
  changed.on_first_rank(
      "extend", [&] { return size != 0 ? ::posix_fallocate(changed.file.get(), 0, size) : 0; });
}

void file_get_size(open_file& asked, MPI_Offset& size) {
  size = asked.size();
}

void file_get_group(open_file& asked, MPI_Group& made) {
  made = hand_out(*asked.ranks->local);
}

void file_get_amode(open_file& asked, int& mode) {
  mode = asked.mode;
}

void file_set_info(open_file& changed, const hints& given) {
  for (const auto& [key, value] : given.entries)
    changed.given_hints.set(key, value);
}

void file_get_info(open_file& asked, MPI_Info& made) {
  made = hand_out(asked.given_hints);
}

void file_set_atomicity(open_file& changed, bool flag) {
  changed.is_atomic = flag;
  changed.ranks->ranks.barrier().wait();
}

void file_get_atomicity(open_file& asked, bool& flag) {
  flag = asked.is_atomic;
}

/// A device such as /dev/null has nothing to synchronise.
void file_sync(open_file& through) {
  if (::fsync(through.file.get()) != 0 && errno != EINVAL)
    through.fail(errno, "synchronise");
}

} // namespace troupe::mpi
