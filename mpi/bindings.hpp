// All that the generated C bindings use.
#pragma once

#include "implementations.hpp"
#include "mpi/collectives/persistent.hpp"
#include "mpi/environment/session.hpp"
#include "mpi/files/open_file.hpp"
#include "mpi/one_sided/quick.hpp"
#include "mpi/point_to_point/messages.hpp"
#include "mpi/point_to_point/quick.hpp"
#include "mpi/tools/interface.hpp"
