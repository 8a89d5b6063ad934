// Each rank writes every n-th column of a matrix through parallel HDF5, and reads whole rows back.

#include <hdf5.h>

#include <array>
#include <cstdio>
#include <vector>

namespace {

using shape = std::array<hsize_t, 2>;

constexpr hsize_t side = 96;

/// Writes or reads, collectively, the cells that `start`, `stride` and `count` select.
template <class Transfer>
bool transfer(Transfer call, hid_t matrix, shape start, shape stride, shape count, hsize_t* cells) {
  const hid_t in_file = H5Dget_space(matrix);
  H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start.data(), stride.data(), count.data(), nullptr);
  const hid_t in_memory = H5Screate_simple(2, count.data(), nullptr);
  const hid_t how = H5Pcreate(H5P_DATASET_XFER);
  H5Pset_dxpl_mpio(how, H5FD_MPIO_COLLECTIVE);
  const herr_t status = call(matrix, H5T_NATIVE_HSIZE, in_memory, in_file, how, cells);
  H5D_mpio_actual_io_mode_t used = H5D_MPIO_NO_COLLECTIVE;
  H5Pget_mpio_actual_io_mode(how, &used);
  H5Pclose(how);
  H5Sclose(in_memory);
  H5Sclose(in_file);
  return status >= 0 && used != H5D_MPIO_NO_COLLECTIVE;
}

bool write_columns(hid_t access, hsize_t rank, hsize_t ranks) {
  const hid_t file = H5Fcreate("matrix.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
  const hid_t space = H5Screate_simple(2, shape{side, side}.data(), nullptr);
  const hid_t matrix =
      H5Dcreate2(file, "matrix", H5T_NATIVE_HSIZE, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
  std::vector<hsize_t> cells;
  for (hsize_t cell = rank; cell < side * side; cell += ranks)
    cells.push_back(cell);
  const bool is_written =
      transfer(H5Dwrite, matrix, {0, rank}, {1, ranks}, {side, side / ranks}, cells.data());
  H5Dclose(matrix);
  H5Sclose(space);
  return H5Fclose(file) >= 0 && is_written;
}

bool read_rows(hid_t access, hsize_t rank, hsize_t ranks) {
  const hid_t file = H5Fopen("matrix.h5", H5F_ACC_RDONLY, access);
  const hid_t matrix = H5Dopen2(file, "matrix", H5P_DEFAULT);
  const hsize_t rows = side / ranks;
  std::vector<hsize_t> cells(rows * side);
  bool is_right = transfer(H5Dread, matrix, {rank * rows, 0}, {1, 1}, {rows, side}, cells.data());
  for (hsize_t i = 0; i < cells.size(); ++i)
    is_right = is_right && cells[i] == rank * rows * side + i;
  H5Dclose(matrix);
  return H5Fclose(file) >= 0 && is_right;
}

} // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
  H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
  for (const auto step : {write_columns, read_rows})
    std::puts(step(access, static_cast<hsize_t>(rank), static_cast<hsize_t>(ranks)) ? "right"
                                                                                    : "wrong");
  H5Pclose(access);
  return MPI_Finalize();
}
