// What each actor adds to a report of a stall.

#include <fmt/format.h>

#include "actors/collective/conductor.hpp"
#include "actors/copies/orderer.hpp"
#include "actors/engine.hpp"
#include "actors/fetcher.hpp"
#include "actors/matcher.hpp"
#include "actors/node_actor.hpp"
#include "actors/one_sided/envoy.hpp"
#include "actors/progress.hpp"
#include "actors/recovery/arbiter.hpp"
#include "actors/recovery/stall_report.hpp"
#include "actors/remote/postmaster.hpp"
#include "actors/remote/registrar.hpp"
#include "actors/small_track.hpp"
#include "actors/streams/reader.hpp"
#include "actors/streams/writer.hpp"
#include "protocols/quantities.hpp"

namespace troupe::actors {
namespace {

std::string describe_unreceived(const directory& known, const detail::group_state* group, peer from,
                                std::uint64_t bytes, std::uint64_t tag) {
  const bool is_known = group != nullptr && group->members.contains(from);
  const std::string line =
      fmt::format("unreceived: a message of {} bytes from {} (tag {})", bytes,
                  is_known ? fmt::format("rank {}", group->members.rank_of(from))
                           : known.partitions.name_of(from),
                  tag);
  return line + (is_known ? legend_for(*group, line) : " (in a group on which no receive waits)");
}

} // namespace

void node_actor::on(report_stall request) {
  send_survey(std::make_shared<stall_report>(
      known_, request.is_asked_for
                  ? "asked by SIGUSR1"
                  : "the same requests have waited for " +
                        protocols::format_duration(known_.settings.stall_timeout)));
}

void node_actor::on(watch_for_stall /*request*/) {
  trial_at_ = std::chrono::steady_clock::now() + known_.settings.stall_timeout;
  update_alarm();
  send_survey(std::make_shared<stall_report>(known_, [this] { tell(this, report_stall{false}); }));
}

void node_actor::send_survey(const std::shared_ptr<stall_report>& report) {
  const survey request{report};
  for (operation* const op : closers_)
    report->add(*op);
  for (const protocols::peer_id id : open_) {
    tell(routes_.at(id).small, request);
    tell(routes_.at(id).fetching, request);
    tell(routes_.at(id).asking, request);
  }
  tell(known_.matching, request);
  tell(known_.conducting, request);
  tell(known_.judging, request);
  tell(known_.ordering, request);
  tell(known_.ushering, request);
  tell(known_.post, request);
  tell(known_.names, request);
}

/// A message names its group only by a hash, so that is known only if a receive waits on it too.
void matcher::on(const survey& request) {
  std::map<std::uint64_t, std::shared_ptr<const detail::group_state>> groups;
  for (const queues* const its : all_queues()) {
    for (const protocols::posted_table* table : {&its->receives, &its->probes}) {
      for (protocols::queued* const each : table->all()) {
        const operation& op = operation_of(*each);
        if (op.context == op.group->context && op.group->owner != nullptr)
          groups.emplace(op.context, op.group);
        request.report->add(operation_of(*each));
      }
    }
  }
  if (request.report->is_trial())
    return;
  groups.emplace(0, known_.owner.world());
  for (const queues* const its : all_queues()) {
    for (const protocols::unexpected* const message : its->unexpected.all()) {
      const route* const from = source_of(message->key.link).to;
      if (from == nullptr || !protocols::is_of_a_group(message->key.context))
        continue;
      const auto found = groups.find(message->key.context);
      request.report->add_unmatched(
          describe_unreceived(known_, found != groups.end() ? found->second.get() : nullptr,
                              from->id, size_of(*message), message->key.tag));
    }
  }
}

/// Only the first of a backlog can be named.
void small_track::on(const survey& request) {
  announced_.for_each([&](protocols::queued& send) {
    operation& op = operation_of(send);
    request.report->add(op,
                        op.stage == operation::phase::announced ? "no receive has taken it" : "");
  });
  if (protocols::queued* const first = backlog_->next())
    request.report->add(operation_of(*first),
                        out_.is_open() ? fmt::format("the first of {} that wait for room", waiting_)
                                       : "that rank has yet to answer");
}

void fetcher::on(const survey& request) {
  for (const auto& [id, each] : fetches_)
    request.report->add(*each.op, "its payload is on the way");
}

void envoy::on(const survey& request) {
  for (operation* const op : backlog_)
    request.report->add(*op);
  for (const auto& [id, each] : started_)
    request.report->add(*each.op);
}

void orderer::on(const survey& request) {
  for (const auto& [id, each] : entries_)
    request.report->add(*each.op, "its source is at " + known_.partitions.name_of(each.source));
}

void postmaster::on(const survey& request) {
  for (const auto& [key, each] : asked_)
    request.report->add("answer to an actor's request to " + name_of(each.to));
}

void registrar::on(const survey& request) {
  for (const auto& [number, each] : errands_)
    if (each.op != nullptr)
      request.report->add(*each.op);
}

void usher::on(const survey& request) {
  for (const auto& [name, op] : finds_)
    request.report->add(*op);
  for (const auto& [stream, each] : readers_)
    tell(each.actor, request);
  for (const auto& [stream, actor] : writers_)
    tell(actor, request);
}

void stream_reader::on(const survey& request) {
  std::vector<std::string> writers;
  for (const peer each : awaited_)
    writers.push_back(known_.partitions.name_of(each) + ", which has not made its end");
  for (const auto& [number, each] : inputs_)
    if (!each.is_over)
      writers.push_back(known_.partitions.name_of(each.id()) +
                        (each.lent == each.buffers ? ", whose buffers are all borrowed" : ""));
  writers.resize(std::min<std::size_t>(writers.size(), 8));
  const std::string detail = writers.empty()
                                 ? "it has no writer"
                                 : fmt::format("it waits for {}", fmt::join(writers, "; "));
  for (const taker& each : takers_) {
    if (each.op != nullptr)
      request.report->add(*each.op, detail);
    else
      request.report->add(
          fmt::format("an actor's demand on the stream {:?}: {}", plan_->name, detail));
  }
}

void stream_writer::on(const survey& request) {
  std::vector<std::string> readers;
  for (std::size_t index = 0; index < outputs_.size() && readers.size() < 8; ++index) {
    const std::uint64_t owed = flow_.of(index).sent - flow_.of(index).acknowledged;
    if (const output& its = outputs_[index]; !its.loss && (owed != 0 || !its.has_answered))
      readers.push_back(fmt::format("{} has {}", known_.partitions.name_of(its.id()),
                                    its.has_answered ? fmt::format("{} unacknowledged", owed)
                                                     : "not made its end"));
  }
  const std::string detail = fmt::format("{}", fmt::join(readers, "; "));
  for (operation* const op : waiting_)
    request.report->add(*op, detail);
  for (const auto& [op, before] : flushes_)
    request.report->add(*op, detail);
  for (operation* const op : closes_)
    request.report->add(*op, detail);
}

} // namespace troupe::actors
