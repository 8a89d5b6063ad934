#include "tests/simulation/membership/world.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "protocols/codec.hpp"

namespace troupe::simulation {
namespace {

using clusters::time_point;

const std::array roles{clusters::singleton_role("one"), clusters::entity_role("many")};

/// The shards whose owners are checked, each with its role.
constexpr std::array<std::pair<std::size_t, std::size_t>, 4> watched{
    {{0, 0}, {1, 0}, {1, 1}, {1, 2}}};

std::string address_of(std::size_t process) {
  return std::to_string(process);
}

} // namespace

struct world::process final : clusters::network {
  process(world& all, std::size_t place) : home{all}, number{place} {}

  void send(const clusters::member_entry& to, clusters::envelope message) override {
    home.transmit(*this, to, message);
  }

  time_point clock_at(moment real) const {
    return time_point{real.time_since_epoch() + real.time_since_epoch() / 1200 * drift};
  }
  time_point clock() const { return clock_at(home.time_.now()); }
  bool serves() const { return life != nullptr && clock() < life->serves_until(); }
  bool runs(std::size_t shard) const {
    return serves() && shards[watched.at(shard).first].may_run(watched.at(shard).second);
  }

  world& home;
  std::size_t number;
  std::int64_t drift = 0; ///< In 1,200ths.
  std::unique_ptr<clusters::membership> life;
  std::vector<clusters::handover> shards;
  std::uint64_t seen_view = 0;
  std::array<std::uint64_t, watched.size()> fences{}; ///< The view in which each has started.
  bool is_ending = false;
  moment frozen_until;
  moment wakes_at = moment::max();
  std::uint64_t messages = 0;
  duration longest_lapse{};
};

world::world(timeline& time, const world_shape& shape) : time_{time}, shape_{shape} {
  for (std::size_t number = 0; number < shape.processes; ++number) {
    processes_.push_back(std::make_unique<process>(*this, number));
    processes_.back()->drift = shape.drifts ? static_cast<std::int64_t>(time.below(201)) - 100 : 0;
  }
}

world::~world() = default;

bool world::is_running(std::size_t process) const {
  return processes_[process]->life != nullptr;
}

world::process* world::holder_of(peer id) const {
  const auto found = living_.find(id);
  return found != living_.end() ? found->second : nullptr;
}

void world::start(std::size_t process) {
  if (!is_running(process)) {
    processes_[process]->is_ending = false;
    processes_[process]->frozen_until = {};
    begin_life(*processes_[process], {});
  }
}

void world::begin_life(process& own, clusters::membership::memory remembered) {
  const peer id{1 + time_.below(std::uint64_t{1} << 62)};
  own.life = std::make_unique<clusters::membership>(
      clusters::membership::terms{{id, own.number % shape_.hosts, address_of(own.number)},
                                  failure_timeout,
                                  time_.now() - own.clock(),
                                  1,
                                  shape_.seeds > 1,
                                  std::move(remembered)},
      own, own.clock());
  living_[id] = &own;
  own.shards.clear();
  own.seen_view = 0;
  std::vector<std::string> seeds;
  for (std::size_t seed = 0; seed < shape_.seeds; ++seed)
    seeds.push_back(address_of(seed));
  for (const std::string& role : roles) {
    own.shards.emplace_back(role, id);
    // Among hundreds, a few hosts keep the run short.
    if (own.number < 16)
      own.life->offer(role);
  }
  visit(own, [&own, seeds](time_point now) { own.life->set_seeds(seeds, now); });
}

void world::crash(std::size_t process) {
  auto& own = *processes_[process];
  if (own.life == nullptr)
    return;
  const peer id = own.life->id();
  own.life.reset();
  living_.erase(id);
  forget_cluster(process);
  for (const auto& each : processes_) {
    const bool is_neighbour = each->number % shape_.hosts == process % shape_.hosts;
    time_.after(time_.up_to(20ms), [this, &other = *each, id, is_neighbour] {
      visit(other, [&other, id, is_neighbour](time_point now) {
        if (is_neighbour)
          other.life->note_dead(id, clusters::departure::died, now);
      });
    });
    report_unlinked(*each, id, time_.one_in(2) ? shape_.latency : failure_timeout);
  }
}

/// Nothing is stored, so seeds cannot tell a cluster that they have lost from none.
void world::forget_cluster(std::size_t process) {
  may_found_anew_ = may_found_anew_ || (informed_seeds_.erase(process) != 0 &&
                                        2 * informed_seeds_.size() < shape_.seeds);
}

void world::terminate(std::size_t process) {
  auto& own = *processes_[process];
  if (own.life == nullptr)
    return;
  // A frozen process may be replaced before it takes the signal.
  visit(own, [&own, id = own.life->id()](time_point /*now*/) {
    if (own.life->id() == id)
      own.life->drain();
  });
  time_.after(time_.up_to(1s), [this, &own] {
    visit(own, [&own](time_point now) {
      own.is_ending = true;
      own.life->leave(now);
    });
  });
}

void world::freeze(std::size_t process, duration how_long) {
  auto& own = *processes_[process];
  own.frozen_until = std::max(own.frozen_until, time_.now() + how_long);
  for (std::size_t other = 0; how_long >= failure_timeout && other < shape_.processes; ++other)
    time_.after(failure_timeout, [this, process, other] { reset(process, other); });
}

void world::cut(std::size_t from, std::size_t to, duration how_long) {
  moment& until = cut_until_[{from, to}];
  until = std::max(until, time_.now() + how_long);
  if (how_long >= failure_timeout)
    time_.after(failure_timeout, [this, from, to] { reset(from, to); });
}

void world::reset(std::size_t one, std::size_t other) {
  if (one == other || !is_running(one) || !is_running(other))
    return;
  const std::array ids{processes_[one]->life->id(), processes_[other]->life->id()};
  ended_links_.insert(std::minmax(ids[0], ids[1]));
  report_unlinked(*processes_[one], ids[1], time_.up_to(failure_timeout));
  report_unlinked(*processes_[other], ids[0], time_.up_to(failure_timeout));
}

void world::report_unlinked(process& own, peer other, duration delay) {
  if (own.life == nullptr)
    return;
  time_.after(delay, [this, &own, other, id = own.life->id()] {
    visit(own, [&own, other, id](time_point now) {
      if (own.life->id() == id)
        own.life->note_unlinked(other, now);
    });
  });
}

/// Every message goes through the codec. Some are late, and some come twice.
void world::transmit(process& from, const clusters::member_entry& to,
                     const clusters::envelope& message) {
  process* const target =
      to.address.empty() ? holder_of(to.id) : processes_.at(std::stoul(to.address)).get();
  ++from.messages;
  const auto blocked =
      target != nullptr ? cut_until_.find({from.number, target->number}) : cut_until_.end();
  if (target == nullptr || (blocked != cut_until_.end() && time_.now() < blocked->second))
    return;
  if (target->life == nullptr)
    return time_.after(shape_.latency, [this, &from, address = to.address] {
      visit(from, [&from, address](time_point /*now*/) { from.life->note_unreachable(address); });
    });
  const auto bytes = std::make_shared<std::vector<std::byte>>(protocols::encode(message));
  for (int copies = shape_.drifts && time_.one_in(50) ? 2 : 1; copies != 0; --copies)
    time_.after(time_.up_to(copies == 2 ? 2 * failure_timeout : shape_.latency),
                [this, target, bytes] {
                  visit(*target, [target, bytes](time_point now) {
                    ++target->messages;
                    target->life->hear(protocols::decode<clusters::envelope>(*bytes), now);
                  });
                });
}

/// Does `work` in a process, once that is not frozen.
void world::visit(process& own, const std::function<void(time_point)>& work) {
  if (own.life == nullptr)
    return;
  if (time_.now() < own.frozen_until)
    return time_.at(own.frozen_until, [this, &own, work] { visit(own, work); });
  const time_point now = own.clock();
  if (const time_point until = own.life->serves_until(); until != time_point{} && until < now)
    own.longest_lapse = std::max(own.longest_lapse, now - until);
  work(now);
  own.life->advance(now);
  if (own.life->ended() && own.is_ending)
    return crash(own.number);
  if (own.life->ended()) {
    ++rejoins_;
    living_.erase(own.life->id());
    if (!own.life->passed_on().knows_of_cluster)
      forget_cluster(own.number);
    return begin_life(own, clusters::membership::memory{own.life->passed_on()});
  }
  follow_view(own);
  const duration pause = std::max<duration>(own.life->next_turn() - now, 0ns);
  const moment due = time_.now() + pause * 1200 / (1200 + own.drift) + 2us;
  if (due >= own.wakes_at)
    return;
  own.wakes_at = due;
  time_.at(due, [this, &own, due] {
    if (own.wakes_at != due)
      return;
    own.wakes_at = moment::max();
    visit(own, [](time_point /*now*/) {});
  });
}

void world::follow_view(process& own) {
  const clusters::view* const current = own.life->current();
  if (current == nullptr || std::exchange(own.seen_view, current->number) == current->number)
    return;
  if (current->is_established && own.number < shape_.seeds)
    informed_seeds_.insert(own.number);
  const auto [known, is_new] =
      views_.try_emplace({current->cluster, current->number}, current->members);
  // A view that only the dead have seen may be decided anew.
  for (const auto& each : processes_)
    if (!is_new && known->second != current->members && each.get() != &own &&
        each->life != nullptr && each->seen_view == current->number &&
        each->life->current()->cluster == current->cluster &&
        each->life->current()->members != current->members)
      throw std::runtime_error{fmt::format("the view {} is not agreed", current->number)};
  for (const clusters::member_entry& each : current->members)
    if (ended_links_.contains(std::minmax(each.id, own.life->id())))
      report_unlinked(own, each.id, 1ms);
  for (std::size_t role = 0; role < roles.size() && own.number < 16; ++role) {
    own.shards[role].set_view(*current);
    for (const peer each : own.shards[role].others())
      release(own, each, role, current->number);
  }
}

/// A link delivers for as long as it lives.
void world::release(process& from, peer to, std::size_t role, std::uint64_t number) {
  time_.after(time_.up_to(shape_.latency), [this, &from, id = from.life->id(), to, role, number] {
    process* const target = holder_of(to);
    if (target == nullptr || ended_links_.contains(std::minmax(id, to)))
      return;
    time_.at(std::max(time_.now(), cut_until_[{from.number, target->number}]), [=, this] {
      visit(*target, [=](time_point /*now*/) {
        if (target->life->id() == to)
          target->shards[role].note_released(id, number);
      });
    });
  });
}

void world::check_fence(std::pair<std::uint64_t, std::size_t> shard, std::uint64_t fence,
                        peer owner) {
  auto& [highest, writer] = fences_[shard];
  if (fence < highest || (fence == highest && writer != owner))
    throw std::runtime_error{fmt::format("the fence of shard {} has not risen", shard.second)};
  std::tie(highest, writer) = std::pair{fence, owner};
}

void world::check() {
  std::optional<std::uint64_t> serving;
  std::vector<std::pair<std::uint64_t, std::size_t>> running;
  for (const auto& each :
       std::span{processes_}.first(std::min<std::size_t>(shape_.processes, 16))) {
    const std::uint64_t cluster = each->serves() ? each->life->current()->cluster : 0;
    if (cluster != 0 && std::exchange(serving, cluster).value_or(cluster) != cluster &&
        !may_found_anew_)
      throw std::runtime_error{"two clusters serve"};
    for (std::size_t shard = 0; shard < watched.size(); ++shard) {
      std::uint64_t& fence = each->fences.at(shard);
      fence = !each->runs(shard) ? 0 : fence != 0 ? fence : each->life->current()->number;
      if (fence == 0)
        continue;
      if (std::ranges::count(running, std::pair{cluster, shard}) != 0)
        throw std::runtime_error{fmt::format("the shard {} has two owners", shard)};
      check_fence(running.emplace_back(cluster, shard), fence, each->life->id());
    }
  }
}

void world::run_for(duration time) {
  for (const moment limit = time_.now() + time; time_.step(limit);)
    check();
}

bool world::is_whole() const {
  const process* const first = living_.empty() ? nullptr : living_.begin()->second;
  for (std::size_t shard = 0; shard < watched.size(); ++shard)
    if (std::ranges::none_of(living_, [&](const auto& each) { return each.second->runs(shard); }))
      return false;
  return std::ranges::all_of(living_, [&](const auto& each) {
    const process& own = *each.second;
    return own.serves() && own.seen_view == first->seen_view && own.life->unlinked().empty() &&
           own.life->current()->members.size() == living_.size();
  });
}

std::uint64_t world::take_busiest() {
  std::uint64_t most = 0;
  for (const auto& each : processes_)
    most = std::max(most, std::exchange(each->messages, 0));
  return most;
}

duration world::take_longest_lapse() {
  duration most{};
  for (const auto& each : processes_)
    most = std::max(most, std::exchange(each->longest_lapse, {}));
  return most;
}

std::string world::describe() const {
  std::string text = fmt::format("at {} ms, with {} seeds on {} hosts", time_.elapsed() / 1ms,
                                 shape_.seeds, shape_.hosts);
  for (const auto& each : processes_) {
    const clusters::view* const current = each->life != nullptr ? each->life->current() : nullptr;
    text += fmt::format("\n  process {}: {}", each->number,
                        each->life == nullptr ? "ended"
                        : each->serves()      ? "serves"
                                              : "waits");
    if (current == nullptr)
      continue;
    text += fmt::format(" in the view {} of {:x}{}:", current->number, current->cluster,
                        current->is_established ? "" : ", which is not established");
    for (const clusters::member_entry& member : current->members)
      text += fmt::format(" {}{}", member.address, holder_of(member.id) != nullptr ? "" : "(gone)");
  }
  return text;
}

} // namespace troupe::simulation
