// Marks the classes whose objects must not be dropped unseen.
#pragma once

// nvcc would also warn of every assignment to one.
#ifdef __NVCC__
#define TROUPE_NODISCARD
#else
#define TROUPE_NODISCARD [[nodiscard]]
#endif
