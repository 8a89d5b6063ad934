// Transposes a row-major matrix of doubles:
//
//   troupe run -n 4 build/demos/transpose ROWS COLS IN OUT [--explain]
//
// Only rank 0 opens the files. Each rank fetches a band of rows from IN, copies each block of it,
// turned, to the rank that has those rows of the result, and stores its own such rows in OUT.

#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>
#include <troupe/troupe.hpp>

#include "decimal.hpp"

namespace {

using matrix = troupe::view<double>;

struct problem {
  std::uint64_t rows = 0;
  std::uint64_t columns = 0;
  std::string in;
  std::string out;
  bool explains = false;

  std::uint64_t bytes() const { return rows * columns * sizeof(double); }
};

/// The rows, of `total`, that a rank has.
struct band {
  band(std::uint64_t total, int rank, int ranks)
      : first{cut(total, rank, ranks)}, count{cut(total, rank + 1, ranks) - first} {}

  static std::uint64_t cut(std::uint64_t total, int rank, int ranks) {
    return total * static_cast<std::uint64_t>(rank) / static_cast<std::uint64_t>(ranks);
  }

  std::uint64_t first;
  std::uint64_t count;
};

class transposer {
public:
  transposer(troupe::group world, problem given)
      : world_{std::move(world)}, given_{std::move(given)} {}

  /// OUT is touched only once all of IN has been read, so the two may be one file.
  void run() {
    const band rows{given_.rows, world_.rank(), world_.size()};
    const band columns{given_.columns, world_.rank(), world_.size()};
    if (is_first())
      in_ = world_.expose(open_input());
    std::vector<double> before(rows.count * given_.columns);
    copy("read", matrix{from_first(in_)}.strided({{before.size(), 1}}, rows.first * given_.columns),
         matrix{before})
        .wait();

    after_.resize(columns.count * given_.rows);
    exchange(before, rows);

    if (is_first())
      out_ = world_.expose(troupe::file::create(given_.out, given_.bytes()), troupe::rights::write);
    copy("write", matrix{after_},
         matrix{from_first(out_)}.strided({{after_.size(), 1}}, columns.first * given_.rows))
        .wait();
    world_.barrier().wait();
    print_routes();
  }

private:
  bool is_first() const { return world_.rank() == 0; }

  troupe::file open_input() const {
    troupe::file in = troupe::file::open(given_.in);
    if (in.size() != given_.bytes())
      throw std::runtime_error{given_.in + " has " + std::to_string(in.size()) + " bytes, but " +
                               std::to_string(given_.rows) + " x " +
                               std::to_string(given_.columns) + " doubles are " +
                               std::to_string(given_.bytes())};
    return in;
  }

  troupe::region_key from_first(const troupe::region& exposed) const {
    return world_.broadcast(0, std::vector{exposed.key()}).take()[0];
  }

  void exchange(std::vector<double>& before, const band& rows) {
    mine_ = world_.expose(after_);
    std::vector<troupe::region_key> keys(static_cast<std::size_t>(world_.size()));
    world_.allgather(std::vector{mine_.key()}, keys).wait();
    std::vector<troupe::request> pending;
    for (int step = 0; step < world_.size(); ++step) {
      const int rank = (world_.rank() + step) % world_.size();
      const band theirs{given_.columns, rank, world_.size()};
      pending.push_back(copy(
          "block for rank " + std::to_string(rank),
          matrix{before}.strided({{rows.count, given_.columns}, {theirs.count, 1}}, theirs.first),
          matrix{keys[static_cast<std::size_t>(rank)]}.strided(
              {{rows.count, 1}, {theirs.count, given_.rows}}, rows.first)));
    }
    troupe::wait_all(pending);
    world_.barrier().wait();
  }

  troupe::request copy(const std::string& purpose, const matrix& from, const matrix& to) {
    if (given_.explains)
      routes_ += "rank " + std::to_string(world_.rank()) + ", " + purpose + ":\n" +
                 to_string(world_.plan_copy(from, to).take()) + "\n";
    return world_.copy(from, to);
  }

  void print_routes() const {
    troupe::request sent = world_.send(0, 0, routes_);
    for (int rank = 0; is_first() && rank < world_.size(); ++rank)
      std::fputs(world_.recv_new<std::string>(rank, 0).take().c_str(), stdout);
    sent.wait();
  }

  troupe::group world_;
  problem given_;
  std::string routes_;
  // These are members so that they outlive an exception. Otherwise other ranks would fail on the
  // released regions before the true cause had been printed.
  std::vector<double> after_;
  troupe::region in_;
  troupe::region mine_;
  troupe::region out_;
};

int run(const troupe::node& node, int argc, char** argv) {
  const troupe::group world = node.world();
  problem given;
  CLI::App app{"Transposes a row-major matrix of doubles.", "transpose"};
  const auto side = CLI::Range(0, 1'000'000'000);
  app.add_option("ROWS", given.rows, "Of the matrix in IN")
      ->required()
      ->transform(decimal)
      ->check(side);
  app.add_option("COLS", given.columns, "Likewise")->required()->transform(decimal)->check(side);
  app.add_option("IN", given.in, "The file to read")->required();
  app.add_option("OUT", given.out, "The file to write")->required();
  app.add_flag("--explain", given.explains, "Print the route of each copy");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& failure) {
    return world.rank() == 0 ? app.exit(failure) : 0;
  }
  const auto start = std::chrono::steady_clock::now();
  transposer work{world, given};
  try {
    work.run();
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "transpose: %s\n", failure.what());
    node.abort(1);
  }
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  if (world.rank() == 0)
    std::printf("%" PRIu64 " x %" PRIu64 " doubles transposed by %d rank%s in %.3f s\n", given.rows,
                given.columns, world.size(), world.size() == 1 ? "" : "s", took.count());
  return 0;
}

} // namespace

int main(int argc, char** argv) {
  try {
    return run(troupe::node{}, argc, argv);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "transpose: %s\n", failure.what());
    return 1;
  }
}
