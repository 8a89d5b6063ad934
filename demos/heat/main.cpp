// Lets heat spread through a square plate:
//
//   troupe run -n 4 build/demos/heat --size 512 --steps 2000 --picture plate.png
//
// Each rank has an actor for its tile. In a step it swaps borders with its neighbours, while all
// find the greatest change of the step before.

#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <optional>
#include <string>

#include <CLI/CLI.hpp>
#include <caf/all.hpp>
#include <troupe/actors.hpp>

#include "decimal.hpp"
#include "picture.hpp"
#include "progress_bar.hpp"
#include "tile.hpp"

namespace heat {
namespace {

struct problem {
  std::size_t size = 0;
  int steps = 0;
  std::string picture_file;
  bool on_gpu = false;
};

[[noreturn]] void give_up(const troupe::node& node, const std::string& why) {
  std::fprintf(stderr, "heat: %s\n", why.c_str());
  node.abort(1);
}

class solver : public caf::event_based_actor {
public:
  solver(caf::actor_config& config, const troupe::node* node, problem given,
         std::optional<picture> file)
      : event_based_actor{config}, node_{*node}, world_{node->world()}, given_{std::move(given)},
        picture_{std::move(file)} {
    if (world_.rank() == 0)
      bar_.emplace();
  }

  caf::behavior make_behavior() override {
    start_step(0);
    return {};
  }

private:
  /// Calls `done` with the request's result, and ends the job if it fails.
  template <class Request, class Done>
  void after(Request pending, Done done) {
    std::move(pending).then(
        this, done, [this](const caf::error& error) { give_up(node_, troupe::describe(error)); });
  }

  void start_step(double own_change) {
    const std::vector<tile::border> borders = tile_.borders();
    awaited_ = 2 * borders.size() + 1;
    for (const auto& [neighbour, edge, halo] : borders) {
      after(world_.recv(neighbour, 0, troupe::borrow(halo)), [this] { count_down(); });
      after(world_.send(neighbour, 0, troupe::borrow(edge)), [this] { count_down(); });
    }
    after(world_.allreduce(std::vector{own_change}, troupe::max),
          [this](const std::vector<double>& most) {
            change_ = most[0];
            count_down();
          });
  }

  void count_down() {
    if (--awaited_ != 0)
      return;
    if (bar_)
      bar_->show(step_, given_.steps);
    try {
      if (step_ == given_.steps) {
        tile_.leave_gpu();
        return given_.picture_file.empty() ? conclude() : draw();
      }
      ++step_;
      start_step(tile_.relax());
    } catch (const std::exception& failure) {
      give_up(node_, failure.what());
    }
  }

  void draw() {
    std::vector<std::size_t> counts;
    for (int rank = 0; rank < world_.size(); ++rank) {
      const area theirs{given_.size, world_.size(), rank};
      counts.push_back(theirs.rows * theirs.columns);
    }
    std::vector<float> plate(picture_ ? given_.size * given_.size : 0);
    after(world_.gatherv(0, tile_.temperatures(), std::move(plate), counts),
          [this](const std::vector<float>& tiles) {
            try {
              if (picture_)
                picture_->write(tiles, given_.size, world_.size());
            } catch (const std::exception& failure) {
              give_up(node_, failure.what());
            }
            conclude();
          });
  }

  void conclude() {
    after(world_.reduce(0, std::vector{tile_.checksum()}, troupe::sum),
          [this](const std::vector<std::uint64_t>& checksum) {
            if (world_.rank() != 0)
              return;
            bar_->erase();
            const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start_;
            std::printf("%d steps on %d by %d tiles in %.3f s; the last changed a cell by %.3g\n"
                        "checksum %016" PRIx64 "\n",
                        step_, area_.down, area_.across, took.count(), change_, checksum[0]);
          });
  }

  const troupe::node& node_;
  troupe::group world_;
  problem given_;
  area area_{given_.size, world_.size(), world_.rank()};
  tile tile_{area_, world_.rank(), given_.on_gpu};
  std::optional<picture> picture_; ///< Only rank 0 has a picture or a progress bar.
  std::optional<progress_bar> bar_;
  int step_ = 0;
  std::size_t awaited_ = 0; ///< The requests of this step.
  double change_ = 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

int run(const troupe::node& node, caf::actor_system& system, int argc, char** argv) {
  const bool first = node.world().rank() == 0;
  problem given;
  CLI::App app{"Lets heat spread through a square plate.", "heat"};
  app.add_option("--size", given.size, "The cells along a side")
      ->required()
      ->transform(decimal)
      ->check(CLI::Range(1, 32768));
  app.add_option("--steps", given.steps, "The steps in time")
      ->required()
      ->transform(decimal)
      ->check(CLI::Range(0, 1'000'000'000));
  app.add_option("--picture", given.picture_file, "Draw the result")->type_name("FILE.png");
  app.add_flag("--gpu", given.on_gpu, "Keep the cells on a GPU, and step them there");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& failure) {
    return first ? app.exit(failure) : 0;
  }
  try {
    const bool draws = first && !given.picture_file.empty();
    system.spawn<solver>(&node, given,
                         draws ? std::optional{picture{given.picture_file}} : std::nullopt);
  } catch (const std::exception& failure) {
    give_up(node, failure.what());
  }
  system.await_all_actors_done();
  return 0;
}

} // namespace
} // namespace heat

int main(int argc, char** argv) {
  try {
    troupe::config config;
    caf::actor_system system{config};
    return heat::run(troupe::node{system}, system, argc, argv);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "heat: %s\n", failure.what());
    return 1;
  }
}
