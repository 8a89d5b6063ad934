#include <map>
#include <random>
#include <set>

#include <doctest/doctest.h>

#include "protocols/agreement.hpp"
#include "protocols/codec.hpp"
#include "protocols/pending_calls.hpp"
#include "protocols/revocation.hpp"

namespace troupe::test {
namespace {

struct percent {
  std::uint8_t value;

  bool operator==(const percent&) const = default;
};

bool is_possible(const percent& it) {
  return it.value <= 100;
}

struct codec_sample {
  std::string text;
  std::map<int, std::set<std::uint64_t>> table;
  std::optional<percent> share;
  std::variant<bool, errc> outcome;

  bool operator==(const codec_sample&) const = default;
};

auto fields(codec_sample& it) {
  return std::tie(it.text, it.table, it.share, it.outcome);
}

TEST_CASE("a control message decodes to itself, and not if it is cut short or too long") {
  std::mt19937_64 random{7};
  for (int round = 0; round < 50; ++round) {
    codec_sample sample{std::string(random() % 20, 'x'), {}, {}, errc::revoked};
    for (auto count = random() % 6; count != 0; --count)
      sample.table[static_cast<int>(random() % 3)].insert(random());
    if (round % 2 == 0)
      sample.share = percent{static_cast<std::uint8_t>(round)};
    auto bytes = protocols::encode(sample);
    CHECK(protocols::decode<codec_sample>(bytes) == sample);
    CHECK_THROWS_WITH(
        protocols::decode<codec_sample>(std::span{bytes}.first(random() % bytes.size())),
        "it is cut short");
    bytes.emplace_back();
    CHECK_THROWS_WITH(protocols::decode<codec_sample>(bytes), "it is too long");
  }
}

template <class Message>
void check_refused(const Message& message) {
  CHECK_THROWS_WITH(protocols::decode<Message>(protocols::encode(message)),
                    "it has a value that is impossible");
}

TEST_CASE("a control message with an impossible value is refused, however deep that lies") {
  check_refused(codec_sample{{}, {}, percent{101}, true});
  check_refused(codec_sample{{}, {}, {}, errc{}});
  using message = protocols::agreement::message;
  check_refused(protocols::agreement_message{{}, message{message::purpose::report, {-1}}});
  check_refused(protocols::revocation_message{1, {}, {{peer{1}, 1 << 20}, {peer{9}, 1}}});
  const std::map<std::uint64_t, std::uint64_t> overlapping{{1, 5}, {3, 9}};
  CHECK_THROWS(protocols::decode<protocols::gaps>(protocols::encode(overlapping)));
}

TEST_CASE("pending calls are visited from the oldest, even where their numbers wrap round") {
  protocols::pending_calls<int> calls{~std::uint64_t{0} - 20};
  for (int each = 0; each < 40; ++each)
    calls.add(each);
  int expected = 0;
  calls.for_each([&](std::uint64_t number, int call) {
    CHECK(call == expected);
    expected += 2;
    calls.take(number);
    calls.take(number + 1);
    calls.add(-1);
  });
  CHECK(expected == 40);
  CHECK(calls.size() == 20);
  CHECK(calls.find(~std::uint64_t{0}) == nullptr);
}

} // namespace
} // namespace troupe::test
