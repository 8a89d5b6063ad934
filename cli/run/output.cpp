#include "cli/run/output.hpp"

#include <climits>

namespace troupe::cli {

void output_queue::add(int stream, const void* author, std::string_view label,
                       std::string_view text) {
  stream_state& state = state_of(stream);
  if (text.empty() || state.failure)
    return;
  std::string made = state.mid_line != nullptr && state.mid_line != author ? "\n" : "";
  bool continues = state.mid_line == author;
  state.mid_line = text.back() == '\n' ? nullptr : author;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    made.append(std::exchange(continues, false) ? "" : label).append(line);
    text.remove_prefix(line.size());
  }
  bytes_ += made.size();
  pieces_.push_back({stream, std::move(made)});
}

void output_queue::write_some() {
  piece& next = pieces_.front();
  stream_state& state = state_of(next.stream);
  const std::size_t left = next.text.size() - next.written;
  const ssize_t written =
      ::write(next.stream, &next.text[next.written], std::min<std::size_t>(left, PIPE_BUF));
  if (written < 0 && errno != EAGAIN)
    state.failure = {errno, std::generic_category()};
  next.written += state.failure ? left : static_cast<std::size_t>(std::max<ssize_t>(written, 0));
  if (next.written == next.text.size()) {
    bytes_ -= next.text.size();
    pieces_.pop_front();
  }
}

bool line_reader::read(output_queue& out) {
  std::array<char, 64 << 10> buffer; // NOLINT(cppcoreguidelines-pro-type-member-init)
  const ssize_t bytes = ::read(pipe_.get(), buffer.data(), buffer.size());
  if (bytes < 0 && errno == EAGAIN)
    return false;
  // Closing the pipe passes SIGPIPE on to the rank, as in `troupe run ... | head`.
  if (bytes <= 0 || out.failure(stream_)) {
    flush(out);
    pipe_ = {};
    return false;
  }
  const std::string_view fresh{buffer.data(), static_cast<std::size_t>(bytes)};
  const std::size_t whole = fresh.rfind('\n') + 1;
  if (whole != 0) {
    partial_.append(fresh.substr(0, whole));
    flush(out);
  }
  partial_.append(fresh.substr(whole));
  if (partial_.size() >= max_line)
    flush(out);
  return true;
}

void line_reader::flush(output_queue& out) {
  out.add(stream_, this, label_, partial_);
  partial_.clear();
}

} // namespace troupe::cli
