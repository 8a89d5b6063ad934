// Counts the words of files:
//
//   troupe run -n 4 build/demos/wordcount FILE...
//
// The first half of the ranks read, and the others count. A keyed stream takes each word to the one
// rank that counts it. A lone rank does both, on two threads.

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <future>
#include <iostream>
#include <limits>
#include <map>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

#include <CLI/CLI.hpp>
#include <troupe/troupe.hpp>

namespace {

constexpr std::size_t block_size = 64 << 10;
constexpr auto to_the_end = std::numeric_limits<std::uint64_t>::max();

bool is_space(int byte) {
  return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

/// Each word ends with a newline. One that is longer than a block takes several records.
void send_word(std::string& word, const troupe::stream& words) {
  const std::uint64_t key = std::hash<std::string>{}(word);
  word += '\n';
  for (std::size_t at = 0; at < word.size(); at += block_size)
    words.append(std::string_view{word}.substr(at, block_size), key);
  word.clear();
}

/// Sends the words that start from `first` up to `last`.
void read_part(const std::string& path, std::uint64_t first, std::uint64_t last,
               const troupe::stream& words) {
  std::filebuf file;
  if (file.open(path, std::ios::in | std::ios::binary) == nullptr)
    throw std::system_error{errno, std::generic_category(), "cannot read " + path};
  try {
    std::uint64_t at = first;
    if (first != 0) {
      file.pubseekpos(static_cast<std::streamoff>(first - 1));
      for (int byte = file.sbumpc(); byte != EOF && !is_space(byte) && at < last; ++at)
        byte = file.sbumpc();
    }
    std::string word;
    for (int byte = 0; byte != EOF && (at < last || !word.empty()); ++at) {
      byte = file.sbumpc();
      if (byte != EOF && !is_space(byte))
        word += static_cast<char>(byte);
      else if (!word.empty())
        send_word(word, words);
    }
  } catch (const std::ios::failure& failure) {
    throw std::system_error{failure.code(), "cannot read " + path};
  }
}

/// The readers share each file. A pipe cannot be shared, and goes to the first.
void read_files(const std::vector<std::string>& paths, std::uint64_t reader, std::uint64_t readers,
                const troupe::stream& words) {
  for (const std::string& path : paths) {
    std::error_code not_a_file;
    const std::uint64_t share = std::filesystem::file_size(path, not_a_file) / readers;
    if (!not_a_file && share != 0 && !path.starts_with("/dev/"))
      read_part(path, reader * share, reader + 1 < readers ? (reader + 1) * share : to_the_end,
                words);
    else if (reader == 0)
      read_part(path, 0, to_the_end, words);
  }
  words.close().wait();
}

/// Returns `count word` lines, in no order.
std::string count_words(const troupe::stream& words) {
  std::unordered_map<std::string, std::uint64_t> counts;
  std::map<troupe::peer, std::string> unfinished;
  while (const troupe::block next = words.borrow().take()) {
    std::string& word = unfinished[next.writer];
    for (const char letter : next.records<char>()) {
      if (letter != '\n') {
        word += letter;
      } else {
        ++counts[word];
        word.clear();
      }
    }
  }
  std::string lines;
  for (const auto& [word, count] : counts)
    lines.append(std::to_string(count)).append(" ").append(word).append("\n");
  return lines;
}

void print_totals(const troupe::group& world) {
  std::vector<std::pair<std::uint64_t, std::string>> totals;
  for (int rank = 0; rank < world.size(); ++rank) {
    std::istringstream lines{
        world.recv_new<std::string>(rank, 0, {.max_bytes = to_the_end}).take()};
    for (std::pair<std::uint64_t, std::string> line; lines >> line.first >> line.second;)
      totals.push_back(line);
  }
  std::ranges::sort(totals, [](const auto& left, const auto& right) {
    return std::tie(right.first, left.second) < std::tie(left.first, right.second);
  });
  for (const auto& [count, word] : totals)
    std::cout << count << ' ' << word << '\n';
  if (!std::cout.flush())
    throw std::system_error{errno, std::generic_category(), "cannot write the counts"};
}

/// Ends the job if `work` throws, since the other ranks and threads would wait for it for ever.
template <class Work>
auto or_abort(const troupe::node& node, Work work) {
  try {
    return work();
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "wordcount: %s\n", failure.what());
    node.abort(1);
  }
}

void count(const troupe::node& node, const std::vector<std::string>& paths) {
  const troupe::group world = node.world();
  const std::vector<troupe::peer> all = world.peers();
  const int readers = (world.size() + 1) / 2;
  const bool reads = world.rank() < readers;
  const bool counts = !reads || world.size() == 1;
  troupe::stream_options options{.block_size = block_size, .writing = troupe::balance::by_key};
  if (reads)
    options.to = troupe::peer_map{{all.begin() + (counts ? 0 : readers), all.end()}};
  if (counts)
    options.from = troupe::peer_map{{all.begin(), all.begin() + readers}};
  const troupe::stream words{node, "words", options};

  auto lines = std::async(std::launch::async, [&] {
    return counts ? or_abort(node, [&] { return count_words(words); }) : std::string{};
  });
  if (reads)
    or_abort(node, [&] {
      read_files(paths, static_cast<std::uint64_t>(world.rank()),
                 static_cast<std::uint64_t>(readers), words);
    });
  troupe::request sent = world.send(0, 0, lines.get());
  if (world.rank() == 0)
    print_totals(world);
  sent.wait();
}

int run(const troupe::node& node, int argc, char** argv) {
  CLI::App app{"Counts the words of files, and prints the most frequent first.", "wordcount"};
  // As an option's values, a file called [a,b] would be split.
  app.allow_extras()->footer("FILE... follow the options.");
  try {
    app.parse(argc, argv);
    if (app.remaining().empty())
      throw CLI::RequiredError{"FILE"};
  } catch (const CLI::ParseError& failure) {
    return node.world().rank() == 0 ? app.exit(failure) : 0;
  }
  std::vector<std::string> paths = app.remaining();
  if (const auto mark = std::ranges::find(paths, "--"); mark != paths.end())
    paths.erase(mark);
  or_abort(node, [&] { count(node, paths); });
  return 0;
}

} // namespace

int main(int argc, char** argv) {
  try {
    return run(troupe::node{}, argc, argv);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "wordcount: %s\n", failure.what());
    return 1;
  }
}
