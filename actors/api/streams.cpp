// The calls of a stream.

#include <exception>

#include <fmt/format.h>
#include <troupe/actors.hpp>

#include "actors/api/posting.hpp"
#include "actors/api/record_buffer.hpp"
#include "actors/services/stream/registry.hpp"
#include "drivers/shm/heap.hpp"
#include "protocols/name_hash.hpp"

namespace troupe {
namespace {

using actors::stream_operation;
using detail::access;
using detail::operation;
using detail::record_buffer;

constexpr std::size_t default_output_buffers = 3;

/// Ends a stream when its last handle goes. The record buffer may live on, for a timer.
class stream_closer {
public:
  explicit stream_closer(std::shared_ptr<record_buffer> records) noexcept
      : records_{std::move(records)} {}
  stream_closer(const stream_closer&) = delete;
  stream_closer& operator=(const stream_closer&) = delete;

  ~stream_closer() {
    records_->abandon();
    records_->stop_reading(std::uncaught_exceptions() <= exceptions_);
    records_->owner().post_to<actors::stream_registry>(actors::drop_stream{records_->plan().id});
    records_->owner().streams().remove(records_->plan().id);
  }

private:
  std::shared_ptr<record_buffer> records_;
  int exceptions_ = std::uncaught_exceptions();
};

void check_options(std::string_view name, const stream_options& options,
                   const protocols::settings& settings) {
  const auto refuse = [&](const std::string& why) {
    throw error{errc::invalid_argument, fmt::format("cannot make the stream {:?}: {}", name, why)};
  };
  if (options.block_size == 0 || options.block_size > max_block_size)
    refuse(fmt::format("its block size is {}, but must be from 1 to {}", options.block_size,
                       max_block_size));
  if (options.open && !options.from.partners().empty())
    refuse("it is open to all writers, so it cannot list some");
  if (!options.open && options.from.partners().empty() && options.to.partners().empty())
    refuse("it has neither writers nor readers; give it from, to or open");
  if (options.open && settings.stream_input_memory < actors::stride_of(options.block_size))
    refuse(fmt::format("{} is {} bytes, which is less than one block of {}",
                       settings.origin_of("stream_input_memory"), settings.stream_input_memory,
                       actors::stride_of(options.block_size)));
}

std::shared_ptr<actors::stream_plan> plan_for(detail::engine& owner, std::string_view name,
                                              const stream_options& options,
                                              const protocols::settings& settings) {
  const bool has_shares =
      options.writing == balance::by_key || options.writing == balance::least_loaded;
  const std::size_t shares = has_shares ? options.to.partners().size() : 0;
  const std::uint64_t number = protocols::name_hash(std::to_string(owner.streams().next_number()),
                                                    static_cast<std::uint64_t>(owner.known().self));
  auto plan = std::make_shared<actors::stream_plan>(actors::stream_plan{
      number | streams::writer_bit, std::string{name}, protocols::name_hash(name), options,
      static_cast<std::size_t>(settings.stream_input_buffers), settings.stream_input_memory,
      settings.stream_output_buffers ? static_cast<std::size_t>(*settings.stream_output_buffers)
                                     : default_output_buffers + shares,
      nullptr});
  try {
    if (plan->writes())
      plan->pool = owner.heap().allocate(plan->output_buffers * plan->stride());
  } catch (const std::system_error& failure) {
    throw error{errc::out_of_memory,
                fmt::format("cannot make the stream {:?} with {} output buffers of {} bytes: {}",
                            name, plan->output_buffers, options.block_size, failure.what())};
  }
  return plan;
}

template <class Result>
owning_request<Result> with_result(operation& op) {
  actors::give_result(op, Result{});
  return access::adopt<owning_request<Result>>(op);
}

template <class Result>
owning_request<Result> posted(operation& op) {
  owning_request<Result> pending = with_result<Result>(op);
  record_buffer::post(op);
  return pending;
}

template <class Result>
std::optional<Result> tried(const record_buffer& records, operation& op) {
  owning_request<Result> pending = with_result<Result>(op);
  return records.attempt(pending) ? std::optional{pending.take()} : std::nullopt;
}

operation& with_memory(operation& op, detail::payload data) {
  if (!actors::has_memory(actors::attach(op, std::move(data))) && !op.is_done())
    actors::reject(op, {errc::invalid_argument, "its buffer is null"});
  return op;
}

operation& make_write(record_buffer& records, detail::payload data, const write_options& options) {
  records.seal();
  operation& op = with_memory(records.make_call(stream_operation::action::write, options.deadline),
                              std::move(data));
  op.tag = options.key;
  op.mask = protocols::whole_tag;
  if (const std::size_t most = records.plan().options.block_size; op.where.size > most)
    actors::reject(op,
                   {errc::invalid_argument,
                    fmt::format("it has {} bytes, but the block size is {}", op.where.size, most)});
  return op;
}

} // namespace

std::size_t detail::count_records(std::size_t bytes, std::size_t size) {
  if (bytes % size != 0)
    throw error{errc::mismatch,
                fmt::format("a block of {} bytes does not make whole records of {}", bytes, size)};
  return bytes / size;
}

draft::~draft() {
  if (loan_.engine != nullptr)
    static_cast<detail::engine*>(loan_.engine.get())
        ->post_to<actors::stream_registry>(actors::return_draft{loan_.stream, loan_.slot});
}

stream::stream(const node& owner, std::string_view name, const stream_options& options) {
  const std::shared_ptr<detail::engine> current = access::engine_of(owner);
  detail::engine& runner = *current;
  const auto settings =
      runner.settings().specialised(protocols::resource::stream, options.settings);
  check_options(name, options, settings);
  const auto plan = plan_for(runner, name, options, settings);
  const auto made =
      std::make_shared<record_buffer>(runner.shared_from_this(), plan, settings.stream_record_age);
  if (!runner.streams().enter(plan->id, made))
    throw error{errc::closed,
                fmt::format("cannot make the stream {:?}: this node has been closed", name)};
  if (plan->reads() && !runner.streams().claim_name(plan->name_key)) {
    runner.streams().remove(plan->id);
    throw error{errc::name_taken, fmt::format("this node reads a stream {:?} already", name)};
  }
  runner.post_to<actors::stream_registry>(actors::open_stream{plan->id, plan});
  records_ = {std::make_shared<stream_closer>(made), made.get()};
}

std::size_t stream::block_size() const noexcept {
  return records_->plan().options.block_size;
}

operation* stream::post_write(detail::payload data, const write_options& options) const {
  return &record_buffer::post(make_write(*records_, std::move(data), options));
}

bool stream::try_write(const const_layout& data, const write_options& options) const {
  request pending =
      access::adopt(make_write(*records_, {detail::placement_of(data)}, {options.key}));
  return records_->attempt(pending);
}

owning_request<draft> stream::reserve(const wait_options& options) const {
  records_->seal();
  return posted<draft>(records_->make_call(stream_operation::action::reserve, options.deadline));
}

std::optional<draft> stream::try_reserve() const {
  records_->seal();
  return tried<draft>(*records_, records_->make_call(stream_operation::action::reserve));
}

void stream::commit(draft&& filled, std::size_t bytes, std::uint64_t key) const {
  records_->commit(filled, bytes, key);
}

[[gnu::flatten]] bool stream::append_bytes(std::span<const std::byte> record, std::uint64_t key,
                                           bool waits) const {
  return records_->append(record, key, waits);
}

request stream::room(const wait_options& options) const {
  return access::adopt(
      record_buffer::post(records_->make_call(stream_operation::action::room, options.deadline)));
}

request stream::flush(const wait_options& options) const {
  records_->seal();
  return access::adopt(
      record_buffer::post(records_->make_call(stream_operation::action::flush, options.deadline)));
}

request stream::close(const wait_options& options) const {
  if (!records_->plan().writes()) {
    records_->stop_reading(true);
    return {};
  }
  records_->close();
  return access::adopt(
      record_buffer::post(records_->make_call(stream_operation::action::close, options.deadline)));
}

std::vector<lost_reader> stream::lost_readers() const {
  operation& op = records_->make_call(stream_operation::action::list_lost);
  auto pending = with_result<std::vector<lost_reader>>(op);
  if (!records_->attempt(pending))
    throw error{errc::would_deadlock, "lost_readers would have to wait for the main lane"};
  return pending.take();
}

owning_request<block> stream::borrow(const wait_options& options) const {
  return posted<block>(records_->make_call(stream_operation::action::borrow, options.deadline));
}

std::optional<block> stream::try_borrow() const {
  return tried<block>(*records_, records_->make_call(stream_operation::action::borrow));
}

owning_request<block> stream::post_read(detail::payload into, const wait_options& options) const {
  return posted<block>(with_memory(
      records_->make_call(stream_operation::action::read, options.deadline), std::move(into)));
}

std::optional<block> stream::try_read(const layout& into) const {
  return tried<block>(*records_, with_memory(records_->make_call(stream_operation::action::read),
                                             {detail::placement_of(into)}));
}

void detail::add_demand(const record_buffer& records, caf::strong_actor_ptr actor,
                        std::size_t blocks) {
  if (actor == nullptr || !records.plan().reads())
    throw error{errc::invalid_argument,
                fmt::format("a demand on the stream {:?} failed: {}", records.plan().name,
                            actor == nullptr ? "its actor is null"
                                             : "it was made without writers, in the option from")};
  system_of(records.owner());
  if (records.has_stopped() ||
      (blocks != 0 && !records.owner().post_to<actors::stream_registry>(
                          actors::add_demand{records.plan().id, std::move(actor), blocks})))
    throw error{errc::closed, fmt::format("a demand on the stream {:?} failed: {}",
                                          records.plan().name, actors::stream_closed().cause)};
  if (!records.owner().known().home.is_served())
    records.owner().progress().nudge();
}

owning_request<peer> node::start_find_stream(std::string_view name,
                                             const call_options& options) const {
  operation& op =
      actors::make_stream_call(engine()->world(), stream_operation::action::find, 0, name);
  actors::set_deadline(op, options.deadline);
  owning_request<peer> pending = with_result<peer>(op);
  actors::posting{}(actors::for_service<actors::stream_registry>(op));
  return pending;
}

peer node::find_stream(std::string_view name, const call_options& options) const {
  detail::require_may_block("find_stream");
  return start_find_stream(name, options).take();
}

} // namespace troupe
