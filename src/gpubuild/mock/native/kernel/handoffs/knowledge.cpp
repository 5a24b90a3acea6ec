#include "handoffs/knowledge.h"

#include <string.h>

#include "blocks/launch.h"

namespace ptx {

Knowledge::Known Knowledge::joined(const Known& a, const Known& b) const {
  Known both;
  for (u32 level = kSeen; level <= kInGrid; ++level) {
    const bool is_as_before =
        level != kSeen && a.at[level] == a.at[level - 1] && b.at[level] == b.at[level - 1];
    both.at[level] = is_as_before ? both.at[level - 1]
                                  : grid_.common->handoffs.join(grid_, a.at[level], b.at[level]);
  }
  return both;
}

void Knowledge::note_news(u32 thread) {
  news_for_block_ |= 1u << thread / kWarpSize;
  news_in_warps_ |= 1u << thread / kWarpSize;
}

void Knowledge::learn(u32 thread, Node node, Level level) {
  if (!has_any_) {
    memset(known_.get_or_make(grid_, threads_), 0, threads_ * sizeof(Known));
    told_ = {};
    has_any_ = true;
  }
  const Known before = known_[thread];
  known_[thread] =
      joined(before, {node, level >= kInBlock ? node : 0, level >= kInGrid ? node : 0});
  if (!(known_[thread] == before)) note_news(thread);
}

void Knowledge::fence(u32 thread, Level level) {
  if (of(thread, level) == of(thread, kSeen)) return;
  Known& known = known_[thread];
  for (u32 reached = kInBlock; reached <= level; ++reached) known.at[reached] = known.at[kSeen];
  note_news(thread);
}

void Knowledge::pool_in_block() {
  Known all = known_[0];
  for (u32 thread = 1; thread < threads_; ++thread) {
    if (!(known_[thread] == known_[thread - 1])) all = joined(all, known_[thread]);
  }
  for (u32 thread = 0; thread < threads_; ++thread) known_[thread] = all;
  news_for_block_ = news_in_warps_ = 0;
}

void Knowledge::pool_in_warp(u32 warp, u32 lanes, bool is_whole_warp) {
  Known* const known = &known_[warp * kWarpSize];
  Known all = {}, last = {};
  for_each_bit(lanes, [&](u32 lane) {
    if (!(known[lane] == last)) all = joined(all, last = known[lane]);
  });
  for_each_bit(lanes, [&](u32 lane) { known[lane] = all; });
  if (is_whole_warp) news_in_warps_ &= ~(1u << warp);
}

void Knowledge::tell_block(u32 teller) {
  if (known_[teller] == told_) return;
  const Known news = told_ = known_[teller];
  Known before = {}, after = news;
  for (u32 thread = 0; thread < threads_; ++thread) {
    if (!(known_[thread] == before)) after = joined(before = known_[thread], news);
    known_[thread] = after;
  }
}

}  // namespace ptx
