#include "mpi/one_sided/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include <cerrno>

#include "mpi/objects/descriptor.hpp"
#include "mpi/objects/failure.hpp"

namespace troupe::mpi {
namespace {

/// How the other ranks find the first one's file.
struct file_offer {
  std::int64_t process;
  std::int64_t number;
  std::uint64_t inode; ///< In another PID namespace, the two numbers could name any file.
  std::int64_t failure;
};

/// Takes the pages now, which turns a shortage into an error and not a later signal. The kernel
/// would take all memory before it refused more than the machine has.
descriptor make_file(std::size_t bytes, file_offer& offer) {
  descriptor file{::memfd_create("troupe-window", MFD_CLOEXEC)};
  struct stat facts {};
  struct sysinfo machine {};
  errno = file ? ENOMEM : errno;
  const bool is_made = file && ::sysinfo(&machine) == 0 &&
                       bytes / machine.mem_unit <= machine.totalram + machine.totalswap &&
                       ::fallocate(file.get(), 0, 0, static_cast<off_t>(bytes)) == 0 &&
                       ::fstat(file.get(), &facts) == 0;
  offer = {::getpid(), file.get(), facts.st_ino, is_made ? 0 : errno};
  return file;
}

descriptor open_offered(const file_offer& offer) {
  const std::string path = fmt::format("/proc/{}/fd/{}", offer.process, offer.number);
  struct stat facts {};
  errno = ENOENT;
  if (::stat(path.c_str(), &facts) != 0 || facts.st_ino != offer.inode)
    return descriptor{};
  return descriptor{::open(path.c_str(), O_RDWR | O_CLOEXEC)};
}

} // namespace

std::shared_ptr<void> map_shared(const group& ranks, std::size_t bytes) {
  if (ranks.split_by_host().take().size() != ranks.size())
    refuse(MPI_ERR_RMA_SHARED, "its ranks are on several hosts; use MPI_Comm_split_type first");
  if (bytes == 0)
    return nullptr;
  file_offer offer{};
  descriptor file = ranks.rank() == 0 ? make_file(bytes, offer) : descriptor{};
  ranks.broadcast(0, value(offer)).wait();
  if (offer.failure != 0)
    refuse(MPI_ERR_NO_MEM, "cannot allocate {} shared bytes: {}", bytes,
           std::generic_category().message(static_cast<int>(offer.failure)));
  if (ranks.rank() != 0)
    file = open_offered(offer);
  void* const address =
      file ? ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0) : MAP_FAILED;
  int failed = address == MAP_FAILED ? errno : 0;
  std::shared_ptr<void> mapped;
  if (failed == 0)
    mapped = {address, [bytes](void* first) { ::munmap(first, bytes); }};
  ranks.allreduce(value(failed), max).wait();
  if (failed != 0)
    refuse(MPI_ERR_RMA_SHARED, "a rank cannot map the memory of rank 0: {}",
           std::generic_category().message(failed));
  return mapped;
}

} // namespace troupe::mpi
