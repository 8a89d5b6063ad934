// A NIC between the nodes of one process, which is as awkward as a provider may be.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <deque>
#include <future>
#include <map>
#include <mutex>
#include <random>

#include "drivers/nic/nic.hpp"
#include "tests/support/pattern.hpp"

namespace troupe::test {

/// What the test NICs of one job share, and how they behave.
struct test_wire {
  struct packet {
    bytes content;
    std::optional<std::uint32_t> immediate = {};
  };

  std::atomic<bool> awkward = false; ///< Refuses every third post, and shuffles packets.
  std::atomic<bool> refuses_all = false;
  std::atomic<bool> loses_next = false;
  std::atomic<const char*> failure = nullptr;
  std::atomic<std::size_t> most_source_bytes = ~std::size_t{0}; ///< More is not registered.
  std::uint64_t largest_transfer = 1 << 30;
  std::atomic<std::size_t> silent_nic = 0; ///< Reads and writes to this NIC, counted from 1, wait.
  std::atomic<std::size_t> unanswered = 0; ///< How many have waited for `silent_nic`.

  std::atomic<std::size_t> dials = 0; ///< Sends by a NIC that has neither sent nor received before.
  std::atomic<std::size_t> packets = 0;
  std::atomic<std::size_t> transfers = 0;
  std::atomic<std::size_t> enrolments = 0;
  std::atomic<std::size_t> regions = 0; ///< Registrations that are alive.
  std::atomic<std::size_t> endpoints = 0;
  std::atomic<std::size_t> most_receives = 0;
  std::atomic<std::size_t> enrolments_in_turn = 0; ///< Registrations with `registering` held.
  std::shared_ptr<std::mutex> registering = std::make_shared<std::mutex>();

  std::mutex mutex;
  std::mt19937 random{1};
  std::deque<std::deque<packet>> inboxes;
};

class test_nic final : public drivers::nic {
public:
  explicit test_nic(test_wire& wire) : wire_{wire} {
    const std::lock_guard lock{wire_.mutex};
    inbox_ = &wire_.inboxes.emplace_back();
    number_ = wire_.inboxes.size();
  }

  /// The long latency keeps a track busy until the next poll, however slow the machine.
  rail_traits describe() const override {
    return {.latency = std::chrono::seconds{5}, .reads = true, .writes = true, .immediate = true};
  }

  limits declare() const noexcept override {
    return {wire_.largest_transfer, 4, true, true, false};
  }
  void open() override { ++wire_.endpoints; }
  bool close() noexcept override {
    receives_.clear();
    return true;
  }
  bytes offer(link_id /*link*/) override { return bytes(number_); }

  std::string connect(link_id link, std::span<const std::byte> theirs) override {
    const std::lock_guard lock{wire_.mutex};
    peers_[link] = &wire_.inboxes.at(theirs.size() - 1);
    return "port " + std::to_string(theirs.size());
  }

  void disconnect(link_id link, bool /*has_transfers*/,
                  drivers::completions& ended) noexcept override {
    std::erase_if(unanswered_, [&](drivers::work* each) {
      return each->link == link && (ended.push_back({each, "disconnected"}), true);
    });
  }

  std::unique_ptr<drivers::region> register_memory(std::span<std::byte> memory,
                                                   drivers::memory_use use) override {
    if (covers(use, drivers::memory_use::source) && memory.size() > wire_.most_source_bytes)
      throw std::system_error{ENOMEM, std::generic_category()};
    const auto is_held = [&] { return !std::unique_lock{*wire_.registering, std::try_to_lock}; };
    wire_.enrolments_in_turn += std::async(std::launch::async, is_held).get() ? 1 : 0;
    auto made = std::make_unique<counted_region>(wire_);
    made->memory = memory;
    made->address = std::bit_cast<std::uint64_t>(memory.data());
    made->locked = true;
    return made;
  }

  bool post(drivers::work& item, drivers::completions& ended) noexcept override {
    using type = drivers::work::type;
    const std::lock_guard lock{wire_.mutex};
    if ((wire_.awkward && wire_.random() % 3 == 0) ||
        (wire_.refuses_all && item.what != type::receive))
      return false;
    if (item.what == type::receive) {
      receives_.push_back(&item);
      wire_.most_receives = std::max<std::size_t>(wire_.most_receives, receives_.size());
      return true;
    }
    if (item.what != type::send && wire_.silent_nic != 0 &&
        peers_.at(item.link) == &wire_.inboxes.at(wire_.silent_nic - 1)) {
      unanswered_.push_back(&item);
      ++wire_.unanswered;
      return true;
    }
    wire_.dials += std::exchange(is_connected_, true) ? 0 : 1;
    ended.push_back({&item, wire_.failure});
    if (wire_.failure != nullptr || wire_.loses_next.exchange(false))
      return true;
    ++(item.what == type::send ? wire_.packets : wire_.transfers);
    auto* const far = std::bit_cast<std::byte*>(item.remote_address);
    if (item.what == type::send)
      peers_.at(item.link)->push_back({{item.memory.begin(), item.memory.end()}});
    else if (item.what == type::read)
      std::copy_n(far, item.memory.size(), item.memory.begin());
    else
      std::ranges::copy(item.memory, far);
    if (item.what == type::write_immediate)
      peers_.at(item.link)->push_back({{}, item.immediate});
    return true;
  }

  void poll(drivers::completions& ended) noexcept override {
    if (wire_.silent_nic == 0)
      std::erase_if(unanswered_, [&](drivers::work* each) { return post(*each, ended); });
    const std::lock_guard lock{wire_.mutex};
    if (wire_.awkward)
      std::ranges::shuffle(*inbox_, wire_.random);
    for (; !inbox_->empty() && !receives_.empty(); inbox_->pop_front(), receives_.pop_front()) {
      is_connected_ = true;
      const test_wire::packet& next = inbox_->front();
      std::ranges::copy(next.content, receives_.front()->memory.begin());
      ended.push_back({receives_.front(), nullptr, next.content.size(), {}, next.immediate});
    }
  }

  std::optional<std::chrono::nanoseconds> arm() noexcept override { return std::nullopt; }
  void disarm() noexcept override {}
  int descriptor() const noexcept override { return -1; }

private:
  struct counted_region final : drivers::region {
    explicit counted_region(test_wire& counter) : wire{counter} {
      ++wire.enrolments;
      ++wire.regions;
    }

    ~counted_region() override { --wire.regions; }

    test_wire& wire;
  };

  test_wire& wire_;
  std::size_t number_;
  bool is_connected_ = false;
  std::deque<test_wire::packet>* inbox_;
  std::map<link_id, std::deque<test_wire::packet>*> peers_;
  std::deque<drivers::work*> receives_;
  std::vector<drivers::work*> unanswered_;
};

} // namespace troupe::test
