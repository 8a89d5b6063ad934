// Cartesian topologies.

#include <cmath>

#include "implementations.hpp"
#include "mpi/topologies/topology.hpp"

namespace troupe::mpi {
namespace {

std::vector<int> coordinates_of(const topology& grid, int rank) {
  std::vector<int> place(grid.dimensions.size());
  for (std::size_t index = place.size(); index-- != 0; rank /= grid.dimensions[index])
    place[index] = rank % grid.dimensions[index];
  return place;
}

/// `MPI_PROC_NULL` beyond an edge that does not wrap around.
template <class Coordinate>
int rank_at(const topology& grid, std::span<Coordinate> place) {
  std::int64_t rank = 0;
  for (std::size_t index = 0; index < place.size(); ++index) {
    const std::int64_t size = grid.dimensions[index];
    if (grid.periods[index] == 0 && (place[index] < 0 || place[index] >= size))
      return MPI_PROC_NULL;
    rank = rank * size + (place[index] % size + size) % size;
  }
  return static_cast<int>(rank);
}

int shifted(const topology& grid, int rank, std::size_t direction, std::int64_t distance) {
  const std::vector<int> own = coordinates_of(grid, rank);
  std::vector<std::int64_t> place(own.begin(), own.end());
  place[direction] += distance;
  return rank_at(grid, std::span{place});
}

topology grid_for(int rank, std::vector<int> dimensions, std::vector<int> periods) {
  topology grid{
      .kind = MPI_CART, .dimensions = std::move(dimensions), .periods = std::move(periods)};
  for (int& each : grid.periods)
    each = each != 0 ? 1 : 0;
  for (std::size_t direction = 0; direction < grid.dimensions.size(); ++direction)
    for (const int distance : {-1, 1})
      grid.sources.push_back(shifted(grid, rank, direction, distance));
  grid.destinations = grid.sources;
  return grid;
}

std::span<const int> dimensions_in(int count, const int* sizes) {
  if (count < 0)
    refuse(MPI_ERR_DIMS, "a grid cannot have {} dimensions", count);
  return array_of(sizes, count, "dims");
}

int ranks_of_grid(std::span<const int> dimensions, const communicator& within) {
  std::int64_t size = 1;
  for (const int each : dimensions) {
    if (each <= 0)
      refuse(MPI_ERR_DIMS, "a dimension cannot have the size {}", each);
    if (size *= each; size > within.size())
      refuse(MPI_ERR_ARG, "a grid of {} needs more than the {} ranks of {}",
             fmt::to_string(fmt::join(dimensions, " by ")), within.size(), within.label);
  }
  return static_cast<int>(size);
}

/// Searches the ways to write a number as falling factors for the one whose greatest and least are
/// closest. Of several, it takes the one whose least factors are greatest, as MPICH does.
class factor_search {
public:
  factor_search(int number, std::size_t count) : count_{count} {
    for (int each = 1; each <= number / each; ++each)
      if (number % each == 0)
        divisors_.insert(divisors_.end(), {each, number / each});
    std::ranges::sort(divisors_);
    divisors_.erase(std::unique(divisors_.begin(), divisors_.end()), divisors_.end());
    extend(number, number);
  }

  std::vector<int> best;

private:
  bool is_better(const std::vector<int>& factors) const {
    const int gain = best.front() - best.back() - (factors.front() - factors.back());
    return gain != 0 ? gain > 0
                     : std::lexicographical_compare(best.rbegin(), best.rend(), factors.rbegin(),
                                                    factors.rend());
  }

  void extend(int rest, int most) {
    if (rest == 1) {
      std::vector<int> whole = chosen_;
      whole.resize(count_, 1);
      if (best.empty() || is_better(whole))
        best = std::move(whole);
      return;
    }
    const auto left = static_cast<double>(count_ - chosen_.size());
    for (const int factor : divisors_) {
      // No later factor exceeds this one, and the least is at most their geometric mean.
      if (factor > most || left == 0 ||
          (!best.empty() && chosen_.empty() &&
           factor - std::pow(rest, 1 / left) > best.front() + 1))
        return;
      if (factor == 1 || rest % factor != 0 || std::pow(factor, left) < rest - 0.5 ||
          (!best.empty() && !chosen_.empty() &&
           chosen_.front() - factor > best.front() - best.back()))
        continue;
      chosen_.push_back(factor);
      extend(rest / factor, factor);
      chosen_.pop_back();
    }
  }

  std::size_t count_;
  std::vector<int> divisors_;
  std::vector<int> chosen_;
};

} // namespace

void dims_create(int ranks, int count, int* sizes) {
  if (ranks <= 0)
    refuse(MPI_ERR_ARG, "a grid cannot have {} ranks", ranks);
  const std::span<const int> given = dimensions_in(count, sizes);
  const auto open = static_cast<std::size_t>(std::ranges::count(given, 0));
  int rest = ranks;
  for (const int each : given)
    rest = each < 0 || (each > 0 && rest % each != 0) ? 0 : rest / std::max(each, 1);
  if (rest == 0 || (open == 0 && rest != 1))
    refuse(MPI_ERR_DIMS, "{} ranks make no grid of {}", ranks,
           fmt::to_string(fmt::join(given, " by ")));
  if (open == 0)
    return;
  const std::vector<int> factors = factor_search{rest, open}.best;
  for (auto next = factors.begin(); int& each : std::span{sizes, given.size()})
    each = each != 0 ? each : *next++;
}

void cart_create(communicator& parent, int count, const int* sizes, const int* periods,
                 bool /*may_reorder*/, MPI_Comm& made) {
  made = MPI_COMM_NULL;
  const auto dimensions = dimensions_in(count, sizes);
  const auto wraps = array_of(periods, count, "periods");
  const int size = ranks_of_grid(dimensions, parent);
  made = make_with_topology(
      parent, size,
      grid_for(parent.rank(), {dimensions.begin(), dimensions.end()}, {wraps.begin(), wraps.end()}),
      "MPI_Cart_create");
}

void cart_map(communicator& ranks, int count, const int* sizes, const int* /*periods*/, int& rank) {
  rank = ranks.rank() < ranks_of_grid(dimensions_in(count, sizes), ranks) ? ranks.rank()
                                                                          : MPI_UNDEFINED;
}

void cartdim_get(communicator& ranks, int& count) {
  count = static_cast<int>(topology_of(ranks, MPI_CART).dimensions.size());
}

void cart_coords(communicator& ranks, int rank, int room, int* place) {
  give_list(coordinates_of(topology_of(ranks, MPI_CART), ranks.peer_at(rank)), room, place,
            "coords");
}

void cart_get(communicator& ranks, int room, int* sizes, int* periods, int* place) {
  const topology& grid = topology_of(ranks, MPI_CART);
  give_list(grid.dimensions, room, sizes, "dims");
  give_list(grid.periods, room, periods, "periods");
  cart_coords(ranks, ranks.rank(), room, place);
}

void cart_rank(communicator& ranks, const int* coordinates, int& rank) {
  const topology& grid = topology_of(ranks, MPI_CART);
  const auto place = array_of(coordinates, std::ssize(grid.dimensions), "coords");
  rank = rank_at(grid, place);
  if (rank == MPI_PROC_NULL)
    refuse(MPI_ERR_ARG, "({}) lies outside the grid of {}", fmt::to_string(fmt::join(place, ", ")),
           fmt::to_string(fmt::join(grid.dimensions, " by ")));
}

void cart_shift(communicator& ranks, int direction, int distance, int& source, int& destination) {
  const topology& grid = topology_of(ranks, MPI_CART);
  if (direction < 0 || direction >= std::ssize(grid.dimensions))
    refuse(MPI_ERR_ARG, "a grid of {} dimensions has no direction {}", grid.dimensions.size(),
           direction);
  source =
      shifted(grid, ranks.rank(), static_cast<std::size_t>(direction), -std::int64_t{distance});
  destination = shifted(grid, ranks.rank(), static_cast<std::size_t>(direction), distance);
}

void cart_sub(communicator& parent, const int* remains, MPI_Comm& made) {
  const topology& grid = topology_of(parent, MPI_CART);
  const auto is_kept = array_of(remains, std::ssize(grid.dimensions), "remain_dims");
  const std::vector<int> place = coordinates_of(grid, parent.rank());
  std::vector<int> dimensions;
  std::vector<int> periods;
  int color = 0;
  for (std::size_t index = 0; index < place.size(); ++index) {
    if (is_kept[index] == 0) {
      color = color * grid.dimensions[index] + place[index];
      continue;
    }
    dimensions.push_back(grid.dimensions[index]);
    periods.push_back(grid.periods[index]);
  }
  const auto part = split(parent, color, 0, "MPI_Cart_sub");
  part->shape = std::make_shared<const topology>(
      grid_for(part->rank(), std::move(dimensions), std::move(periods)));
  made = hand_out(part);
}

} // namespace troupe::mpi
