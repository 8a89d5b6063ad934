#pragma once

namespace troupe::cli {

/// What `troupe info` does as a rank: connects to every other, and has rank 0 print all the links.
int show_links(bool as_json);

} // namespace troupe::cli
