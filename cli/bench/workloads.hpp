// The workloads of `troupe bench`, shared with its MPI twin so that both do exactly the same.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "cli/bench/collectives.hpp"

namespace troupe::cli {

/// Runs on both ranks. `Pair` adapts a library's calls; every one of them involves the other rank.
template <class Pair>
class workloads : exercise {
public:
  workloads(Pair& pair, int scale) : exercise{scale}, pair_{pair}, first_{pair.rank() == 0} {}

  void run(const reporter& say) {
    for (const auto& [bytes, steps] : {std::pair{8U, 20000}, {4096U, 5000}, {65536U, 1000}})
      say({"latency", bytes, ping_pong(bytes, steps) / 2, "us", "half a round trip"});
    say({"rate", 8, 1 / burst(8, 64, 2000, false), "M/s", "messages, 64 in flight"});
    say(bandwidth());
    say({"match10k", 8, burst(8, 10000, 1, true), "us", "per message, 10,000 tags in reverse"});
    say({"strided", face * sizeof(double), halo(), "us", "a grid's face, both ways"});
    collective_workloads{pair_, scale()}.run(say);
    say({"active", 8, active_ping_pong() / 2, "us", "half a round trip of active messages"});
    std::uint64_t word = 0;
    say({"put", 8, access([&] { pair_.put(++word); }), "us", "with a flush"});
    say({"get", 8, access([&] { pair_.get(word); }), "us", "with a flush"});
    say({"fetch_add", 8, access([&] { word = pair_.fetch_add(1); }), "us", ""});
    if (!pair_.has_threads())
      return;
    say({"one_lane", 8, self_rate(1), "M/s", "one thread, to its own node"});
    say({"two_lanes", 8, self_rate(2), "M/s", "two threads, each on a lane"});
  }

  /// Latency and bandwidth at each power of two, for about the same time each.
  void sweep(const reporter& say) {
    for (std::size_t bytes = 1; bytes <= 64 << 20; bytes *= 2) {
      const auto steps = static_cast<int>((std::size_t{32} << 20) / (bytes + 8192));
      say({"latency", bytes, ping_pong(bytes, steps) / 2, "us", ""});
      say({"bandwidth", bytes, static_cast<double>(bytes) / burst(bytes, 8, steps / 4, false) / 1e3,
           "GB/s", ""});
    }
  }

  figure bandwidth() {
    constexpr std::size_t mib = 1 << 20;
    return {"bandwidth", mib, mib / burst(mib, 8, 30, false) / 1e3, "GB/s", "8 in flight"};
  }

private:
  static constexpr std::size_t side = 128;
  static constexpr std::size_t face = side * side;

  double ping_pong(std::size_t bytes, int steps) {
    std::vector<char> out(bytes);
    std::vector<char> in(bytes);
    const auto serve = [&] {
      produce(out);
      pair_.send(out);
    };
    return time(pair_, steps, [&] {
      if (first_)
        serve();
      pair_.recv(in);
      consume(std::as_bytes(std::span{in}));
      if (!first_)
        serve();
    });
  }

  /// Microseconds per message, when `count` go at once to separate buffers and get one reply.
  double burst(std::size_t bytes, unsigned count, int steps, bool tags_reversed) {
    std::vector<char> memory(bytes * count);
    std::vector<typename Pair::request> requests(count);
    const auto step = [&] {
      for (unsigned i = 0; i < count; ++i) {
        const std::span<char> payload{&memory[i * bytes], bytes};
        if (first_) {
          produce(payload);
          requests[i] = pair_.start_send(payload, tags_reversed ? count - i : 1);
        } else {
          requests[i] = pair_.start_recv(payload, tags_reversed ? i + 1 : 1);
        }
      }
      pair_.wait_all(requests);
      if (first_) {
        pair_.recv({});
      } else {
        consume(std::as_bytes(std::span{memory}));
        pair_.send({});
      }
    };
    return time(pair_, steps, step) / count;
  }

  /// Each message is answered by its handler.
  double active_ping_pong() {
    const int steps = std::max(1, 20000 / scale());
    std::vector<char> out(8);
    std::atomic<int> heard = 0;
    const auto serve = [&] {
      produce(out);
      pair_.send_active(out);
    };
    pair_.on_active([&](std::span<const std::byte> in) {
      const int count = heard.load(std::memory_order_relaxed) + 1;
      consume(in);
      if (!first_ || count % steps != 0)
        serve();
      heard.store(count, std::memory_order_release);
    });
    pair_.barrier();
    int wanted = 0;
    return median_batch([&] {
             if (first_)
               serve();
             wanted += steps;
             pair_.handle_until([&] { return heard.load(std::memory_order_acquire) >= wanted; });
           }) /
           steps;
  }

  /// Microseconds for one access by the first rank, to memory that the library has allocated.
  template <class Access>
  double access(Access step) {
    const double each = time(pair_, 200000, [&] {
      if (first_)
        step();
    });
    pair_.barrier();
    return each;
  }

  /// Bursts to its own node, until told to stop. Returns how many messages it has sent.
  std::size_t send_to_self(std::size_t thread, const std::atomic<bool>& stop) {
    constexpr std::size_t count = 64;
    run_anywhere();
    std::array<char, 8 * count> out{};
    std::array<char, 8 * count> in{};
    std::vector<typename Pair::request> requests(2 * count);
    std::size_t sent = 0;
    do {
      for (std::size_t i = 0; i < count; ++i)
        requests[i] = pair_.start_recv_from_self(thread, {&in[8 * i], 8});
      for (std::size_t i = 0; i < count; ++i) {
        ++out[8 * i];
        requests[count + i] = pair_.start_send_to_self(thread, {&out[8 * i], 8});
      }
      pair_.wait_all(requests);
      sent += count;
    } while (!stop);
    return sent;
  }

  /// The messages a microsecond of all the first rank's threads. The other rank sleeps.
  double self_rate(std::size_t threads) {
    std::array<double, 5> rates{};
    for (double& rate : std::span{rates}.first(first_ ? rates.size() : 0)) {
      alignas(128) std::atomic<bool> stop = false;
      const auto start = std::chrono::steady_clock::now();
      std::vector<std::future<std::size_t>> running(threads);
      for (std::size_t i = 0; i < threads; ++i)
        running[i] = std::async(std::launch::async, [&, i] { return send_to_self(i, stop); });
      std::this_thread::sleep_for(std::chrono::microseconds{100'000 / scale()});
      stop = true;
      for (auto& each : running)
        rate += static_cast<double>(each.get());
      rate /= std::chrono::duration<double, std::micro>{std::chrono::steady_clock::now() - start}
                  .count();
    }
    pair_.sleep_in_barrier();
    std::ranges::sort(rates);
    return rates[2];
  }

  /// Sends one face of a cube of doubles, and receives the face beside it.
  double halo() {
    std::vector<double> cube(face * side);
    auto exchange = pair_.strided_exchange(std::span{cube}.subspan(1), cube, face, side);
    return time(pair_, 50, std::ref(exchange));
  }

  Pair& pair_;
  bool first_;
};

} // namespace troupe::cli
