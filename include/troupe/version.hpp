// The version of these headers. The build takes the library's from here too.
#pragma once

#define TROUPE_VERSION_MAJOR 0
#define TROUPE_VERSION_MINOR 2
#define TROUPE_VERSION_PATCH 0

/// The three numbers as text.
#define TROUPE_VERSION "0.2.0"

/// For `#if`: whether these headers are of the given version, or of a later one.
#define TROUPE_VERSION_AT_LEAST(major, minor, patch)                                               \
  (TROUPE_VERSION_MAJOR * 1000000 + TROUPE_VERSION_MINOR * 1000 + TROUPE_VERSION_PATCH >=          \
   (major)*1000000 + (minor)*1000 + (patch))
