// What the manual's fragments take for granted. They are compiled, and never linked.
#pragma once

#include <cstdio>

#include <caf/all.hpp>
#include <troupe/cluster.hpp>

extern troupe::node node;
extern troupe::group world;
extern troupe::counter landed;
extern caf::event_based_actor* self;
extern caf::actor receiver, renderer;
extern std::vector<std::byte> vector, data;
extern std::vector<std::string> names;
extern std::uint64_t tag, half, rows, columns;
extern int frame_number;
extern double* pointer;
extern CUstream_st* stream;

void send_next_batch();
void on_error(const caf::error& why);
void launch_kernel(double* cells, CUstream_st* on);
std::span<std::byte> find_slot(std::span<const std::byte> header, std::uint64_t bytes);

// As in <mpi.h>, so that the check needs no MPI.
extern int MPI_BYTE;
int MPI_Comm_rank(int ranks, int* rank);
int MPI_Comm_size(int ranks, int* size);
int MPI_Allgather(const void* in, int count, int type, void* out, int each, int its, int ranks);
