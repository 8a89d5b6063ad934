#include "cli/run/output.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <climits>

namespace troupe::cli {
namespace {

using namespace std::chrono_literals;

/// A line that is written in pieces is usually whole by then.
constexpr auto prompt_time = 30ms;

constexpr auto longest_hold = 500ms;
constexpr std::size_t most_held = 1 << 20;

} // namespace

output_queue::output_queue() {
  struct stat output {};
  struct stat errors {};
  is_one_file_ = ::fstat(STDOUT_FILENO, &output) == 0 && ::fstat(STDERR_FILENO, &errors) == 0 &&
                 output.st_dev == errors.st_dev && output.st_ino == errors.st_ino;
}

void output_queue::add(int stream, const void* author, std::string_view label,
                       std::string_view text) {
  if (text.empty())
    return;
  const bool has_held = std::ranges::count(held_, author, &held_text::author) != 0;
  if (!has_held && (mid_line(stream) == nullptr || mid_line(stream) == author)) {
    const bool continues = mid_line(stream) == author;
    append(stream, author, label, text);
    if (continues && mid_line(stream) == nullptr)
      release_all();
    return;
  }
  held_.push_back({stream, author, std::string{label}, std::string{text}});
  release_due_ = std::min(release_due_, clock::now() + longest_hold);
  // Each counts for a page at least, which keeps the list short.
  if ((held_bytes_ += std::max<std::size_t>(text.size(), PIPE_BUF)) >= most_held)
    release_all();
}

void output_queue::release_all() {
  for (const held_text& each : std::exchange(held_, {}))
    append(each.stream, each.author, each.label, each.text);
  held_bytes_ = 0;
  release_due_ = clock::time_point::max();
}

void output_queue::append(int stream, const void* author, std::string_view label,
                          std::string_view text) {
  if (interrupted_.erase(author) != 0 && text.starts_with('\n'))
    text.remove_prefix(1);
  if (text.empty() || failure(stream))
    return;
  const void*& writer = mid_line(stream);
  std::string made;
  if (writer != nullptr && writer != author) {
    interrupted_.insert(writer);
    made += '\n';
  }
  bool continues = writer == author;
  writer = text.back() == '\n' ? nullptr : author;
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
  std::error_code& failure = failures_[index_of(next.stream)];
  const std::size_t left = next.text.size() - next.written;
  const ssize_t written =
      ::write(next.stream, &next.text[next.written], std::min<std::size_t>(left, PIPE_BUF));
  if (written < 0 && errno != EAGAIN)
    failure = {errno, std::generic_category()};
  next.written += failure ? left : static_cast<std::size_t>(std::max<ssize_t>(written, 0));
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
  // A full buffer of the C library's may end anywhere, and a long line takes several reads.
  const bool may_be_prompt =
      !partial_.empty() && partial_.size() < PIPE_BUF && fresh.size() % PIPE_BUF != 0;
  prompt_due_ = may_be_prompt ? std::min(prompt_due_, output_queue::clock::now() + prompt_time)
                              : output_queue::clock::time_point::max();
  if (partial_.size() >= max_line)
    flush(out);
  return true;
}

void line_reader::flush(output_queue& out) {
  out.add(stream_, this, label_, partial_);
  partial_.clear();
  prompt_due_ = output_queue::clock::time_point::max();
}

} // namespace troupe::cli
