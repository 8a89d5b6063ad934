// A collective driver for an interface that does not exist yet.

#include <troupe/collective_driver.hpp>

extern "C" const troupe::collective_plugin troupe_collective_plugin{
    troupe::collective_interface + 1, "future", nullptr};
