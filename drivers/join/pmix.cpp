#include "drivers/join/pmix.hpp"

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <utility>

#include <fmt/format.h>
#include <pmix.h>

#include "drivers/join/gather.hpp"
#include "drivers/service_thread.hpp"
#include "drivers/shm/tracing.hpp"

namespace troupe::drivers {
namespace {

void require(pmix_status_t status, std::string_view what) {
  if (status != PMIX_SUCCESS)
    throw error{errc::cannot_join,
                fmt::format("PMIx cannot {}: {}", what, ::PMIx_Error_string(status))};
}

struct release_value {
  void operator()(pmix_value_t* value) const noexcept { PMIX_VALUE_RELEASE(value); }
};

using owned_value = std::unique_ptr<pmix_value_t, release_value>;

pmix_info_t flag(const char* key) {
  pmix_info_t info{};
  // By hand, since PMIx 4.1.3 has replaced the macro for this by a function.
  std::string_view{key}.copy(info.key, PMIX_MAX_KEYLEN);
  info.value.type = PMIX_BOOL;
  info.value.data.flag = true;
  return info;
}

/// The library counts its users, so an MPI in the same process is not disturbed.
class pmix_client final : public process_manager {
public:
  pmix_client() { require(connect(), "reach the launcher"); }

  pmix_client(const pmix_client&) = delete;
  pmix_client& operator=(const pmix_client&) = delete;
  ~pmix_client() override { disconnect(); }

  void abort(int code) noexcept override {
    if (is_connected_ || connect() == PMIX_SUCCESS)
      ::PMIx_Abort(code, fmt::format("rank {} aborted the job", self_.rank).c_str(), nullptr, 0);
  }

  void disconnect() noexcept {
    if (std::exchange(is_connected_, false))
      ::PMIx_Finalize(nullptr, 0);
  }

  bool is_slurms() const noexcept {
    return std::string_view{self_.nspace}.starts_with("slurm.pmix.");
  }

  int rank() const noexcept { return static_cast<int>(self_.rank); }

  int size() const {
    const owned_value size = get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE);
    require(size != nullptr && size->type == PMIX_UINT32 ? PMIX_SUCCESS : PMIX_ERR_NOT_FOUND,
            "tell the size of the job");
    return static_cast<int>(size->data.uint32);
  }

  /// Which of the launcher's programs this is. One that does not say has a single program.
  int program() const {
    const pmix_info_t here_only = flag(PMIX_OPTIONAL);
    const owned_value number = get(self_.rank, PMIX_APPNUM, &here_only);
    return number != nullptr && number->type == PMIX_UINT32 ? static_cast<int>(number->data.uint32)
                                                            : 0;
  }

  void allgather(std::span<const std::byte> mine, std::span<std::byte> all) {
    const std::string key = fmt::format("troupe.{}", round_++);
    pmix_value_t value{};
    value.type = PMIX_BYTE_OBJECT;
    value.data.bo = {const_cast<char*>(reinterpret_cast<const char*>(mine.data())), mine.size()};
    require(::PMIx_Put(PMIX_GLOBAL, key.c_str(), &value), "store an address");
    require(::PMIx_Commit(), "publish an address");
    const pmix_info_t collect = flag(PMIX_COLLECT_DATA);
    require(::PMIx_Fence(nullptr, 0, &collect, 1), "wait for the other ranks");
    for (pmix_rank_t rank = 0; !all.empty(); ++rank, all = all.subspan(mine.size())) {
      const owned_value theirs = get(rank, key.c_str());
      if (theirs == nullptr || theirs->type != PMIX_BYTE_OBJECT ||
          theirs->data.bo.size != mine.size())
        throw error{errc::cannot_join,
                    fmt::format("rank {} has not started a node of this version", rank)};
      std::memcpy(all.data(), theirs->data.bo.bytes, mine.size());
    }
  }

private:
  pmix_status_t connect() noexcept {
    const signals_blocked for_its_thread;
    const pmix_status_t status = ::PMIx_Init(&self_, nullptr, 0);
    is_connected_ = status == PMIX_SUCCESS;
    return status;
  }

  owned_value get(pmix_rank_t rank, const char* key, const pmix_info_t* option = nullptr) const {
    pmix_proc_t owner = self_;
    owner.rank = rank;
    pmix_value_t* value = nullptr;
    const pmix_status_t status = ::PMIx_Get(&owner, key, option, option != nullptr ? 1 : 0, &value);
    return owned_value{status == PMIX_SUCCESS ? value : nullptr};
  }

  pmix_proc_t self_{};
  int round_ = 0;
  bool is_connected_ = false;
};

} // namespace

bool has_pmix() {
  return std::getenv("PMIX_NAMESPACE") != nullptr && std::getenv("PMIX_RANK") != nullptr;
}

job_session join_by_pmix(const protocols::settings& settings) {
  auto client = std::make_unique<pmix_client>();
  // PMIx knows a process, so a second node would wait for an exchange that the others have left.
  if (static std::atomic_flag has_joined; has_joined.test_and_set())
    throw error{errc::cannot_join, "this rank has already made its node; a rank has only one"};
  if (settings.shm_single_copy)
    allow_fellow_ranks();
  job_session place = gather_session(
      {client->rank(), client->size(), std::bind_front(&pmix_client::allgather, client.get())}, {},
      own_label(settings.partition, client->program()), settings);
  // Slurm kills the whole step when a client dies while it is connected, whatever srun's flags say.
  if (client->is_slurms())
    client->disconnect();
  place.manager = std::move(client);
  return place;
}

} // namespace troupe::drivers
