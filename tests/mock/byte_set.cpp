// Holds ByteSet against a plain array, under random changes. Exits with the line of a difference.
#include "core/history/byte_set.cpp"

#include <cstdlib>
#include <random>
#include <vector>

#define CHECK(condition) \
  if (!(condition)) exit(__LINE__)

constexpr uint32_t kBytes = 3000;
std::mt19937 generator;

struct Pair {
  mock::ByteSet set;
  std::vector<char> plain = std::vector<char>(kBytes);
};

std::pair<uint32_t, uint32_t> AnyRange() {
  const uint32_t begin = generator() % kBytes, longest = generator() % 4 ? 9 : 700;
  return {begin, std::min<uint32_t>(kBytes, begin + 1 + generator() % longest)};
}

Pair AnyPair() {
  Pair pair;
  for (int changes = generator() % 20; changes--;) {
    const auto [begin, end] = AnyRange();
    const bool adds = generator() % 4;
    adds ? pair.set.Add(begin, end) : pair.set.Remove(begin, end);
    std::fill(pair.plain.begin() + begin, pair.plain.begin() + end, adds);
  }
  return pair;
}

void CheckSame(const Pair& pair) {
  std::vector<char> seen(kBytes);
  const uint32_t middle = generator() % kBytes;
  for (const auto& [from, to] : {std::pair(0u, middle), std::pair(middle, kBytes)}) {
    pair.set.ForEachRun(from, to, [&, from = from, to = to](uint32_t begin, uint32_t end) {
      CHECK(from <= begin && end <= to);
      std::fill(seen.begin() + begin, seen.begin() + end, true);
    });
  }
  CHECK(seen == pair.plain);
  CHECK(pair.set.empty() == !std::count(seen.begin(), seen.end(), true));
  const auto [begin, end] = AnyRange();
  const auto found = pair.set.FindIn(begin, end);
  CHECK(found.has_value() == !!std::count(seen.begin() + begin, seen.begin() + end, true));
  CHECK(!found || (seen[*found] && *found >= begin && *found < end));
}

int main() {
  for (int round = 0; round < 5000; ++round) {
    Pair one = AnyPair(), other = AnyPair();
    CheckSame(one);
    bool shares = false, covers = true;
    for (uint32_t at = 0; at < kBytes; ++at) {
      shares |= one.plain[at] && other.plain[at];
      covers &= one.plain[at] || !other.plain[at];
    }
    const auto shared = one.set.FindShared(other.set);
    CHECK(shared.has_value() == shares);
    CHECK(!shared || (one.plain[*shared] && other.plain[*shared]));
    CHECK(covers || !one.set.Covers(other.set));
    one.set.Add(other.set);
    for (uint32_t at = 0; at < kBytes; ++at) one.plain[at] |= other.plain[at];
    CheckSame(one);
  }
}
