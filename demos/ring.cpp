// Passes a file through every rank and back, in pieces:
//
//   troupe run -n 4 build/demos/ring IN OUT
//
// Rank 0 reads IN and writes OUT. Every other rank has an actor that hands each piece to the next.
// An empty piece marks the end.

#include <chrono>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include <caf/all.hpp>
#include <troupe/actors.hpp>

namespace {

using piece = std::vector<char>;

constexpr std::size_t piece_bytes = 1 << 20;
constexpr std::uint64_t tag = 1;

/// What the actors of one rank have in common.
class ring_actor : public caf::event_based_actor {
public:
  ring_actor(caf::actor_config& config, const troupe::node* node)
      : event_based_actor{config}, node_{*node}, world_{node->world()} {}

protected:
  /// Sends a piece to the next rank, and then calls `sent` with it.
  template <class Handler>
  void pass_on(piece data, Handler sent) {
    world_.send((world_.rank() + 1) % world_.size(), tag, std::move(data))
        .then(this, sent, [this](const caf::error& error) { give_up(troupe::describe(error)); });
  }

  /// Calls `received` with the next piece from the rank before, reusing the memory of `spare`.
  template <class Handler>
  void take_next(piece spare, Handler received) {
    spare.resize(piece_bytes);
    world_.recv((world_.rank() + world_.size() - 1) % world_.size(), tag, std::move(spare))
        .then(
            this,
            [received](piece data, troupe::status status) {
              data.resize(status.bytes);
              received(std::move(data));
            },
            [this](const caf::error& error) { give_up(troupe::describe(error)); });
  }

  [[noreturn]] void give_up(const std::string& why) const {
    std::fprintf(stderr, "ring: %s\n", why.c_str());
    node_.abort(1);
  }

  const troupe::node& node_;
  troupe::group world_;
};

/// Hands pieces on. It takes the next while the last is leaving, and holds no more than a few.
class relay : public ring_actor {
public:
  using ring_actor::ring_actor;

  caf::behavior make_behavior() override {
    take_if_possible();
    return {};
  }

private:
  void take_if_possible() {
    if (taking_ || spares_.empty())
      return;
    taking_ = true;
    take_next(std::move(spares_.back()), [this](piece data) {
      taking_ = data.empty();
      pass_on(std::move(data), [this](piece sent) {
        spares_.push_back(std::move(sent));
        take_if_possible();
      });
      take_if_possible();
    });
    spares_.pop_back();
  }

  std::vector<piece> spares_{4};
  bool taking_ = false; ///< A receive is pending, or the end has passed.
};

/// Puts the file on the ring, a few pieces at a time.
class reader : public ring_actor {
public:
  reader(caf::actor_config& config, const troupe::node* node, std::string path)
      : ring_actor{config, node}, path_{std::move(path)} {}

  caf::behavior make_behavior() override {
    for (int in_flight = 0; in_flight < 4; ++in_flight)
      send_next({});
    return {};
  }

private:
  void send_next(piece data) {
    if (ended_)
      return;
    data.resize(piece_bytes);
    if (!file_.is_open())
      file_.open(path_, std::ios::binary);
    file_.read(data.data(), piece_bytes);
    data.resize(static_cast<std::size_t>(file_.gcount()));
    if (file_.fail() && !file_.eof())
      give_up("cannot read " + path_ + ": " + std::strerror(errno));
    ended_ = data.empty();
    pass_on(std::move(data), [this](piece sent) { send_next(std::move(sent)); });
  }

  std::string path_;
  std::ifstream file_;
  bool ended_ = false;
};

/// Takes the file off the ring, and prints the rate.
class writer : public ring_actor {
public:
  writer(caf::actor_config& config, const troupe::node* node, std::string path)
      : ring_actor{config, node}, path_{std::move(path)} {}

  caf::behavior make_behavior() override {
    write_next({});
    return {};
  }

private:
  void write_next(piece spare) {
    take_next(std::move(spare), [this](piece data) {
      // Opened only now, so that an unreadable IN leaves OUT as it was.
      if (!file_.is_open())
        file_.open(path_, std::ios::binary);
      if (!file_ || !file_.write(data.data(), std::ssize(data)).flush())
        give_up("cannot write " + path_ + ": " + std::strerror(errno));
      bytes_ += data.size();
      data.empty() ? print_rate() : write_next(std::move(data));
    });
  }

  void print_rate() const {
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start_;
    std::printf("%zu bytes through %d rank%s in %.3f s: %.1f MB/s\n", bytes_, world_.size(),
                world_.size() == 1 ? "" : "s", took.count(),
                static_cast<double>(bytes_) / 1e6 / took.count());
  }

  std::string path_;
  std::ofstream file_;
  std::size_t bytes_ = 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

int run(const std::vector<std::string>& paths) {
  caf::actor_system_config config;
  troupe::configure(config);
  caf::actor_system system{config};
  const troupe::node node{system};
  const bool first = node.world().rank() == 0;
  std::error_code missing;
  if (paths.size() != 2 || std::filesystem::equivalent(paths[0], paths[1], missing)) {
    if (first)
      std::fprintf(stderr, "%s\n",
                   paths.size() != 2 ? "usage: troupe run -n N ring IN OUT"
                                     : ("ring: IN and OUT are the same file, " + paths[0]).c_str());
    return first ? 2 : 0;
  }
  if (first) {
    system.spawn<reader>(&node, paths[0]);
    system.spawn<writer>(&node, paths[1]);
  } else {
    system.spawn<relay>(&node);
  }
  system.await_all_actors_done();
  return 0;
}

} // namespace

int main(int argc, char** argv) {
  try {
    return run({argv + 1, argv + argc});
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "ring: %s\n", failure.what());
    return 1;
  }
}
