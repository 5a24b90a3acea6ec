#include "handoffs/handoffs.h"

namespace ptx {

Node Handoffs::add(Grid& grid, Links links) {
  if (nodes_.size() == kMostNodes) stop_for_lack_of_memory(grid);
  if (nodes_.size() == 0) nodes_.push(grid, {});
  nodes_.push(grid, links);
  return nodes_.size() - 1;
}

void Handoffs::fence(Grid& grid, u64 block, FenceRun fence) {
  Growing<FenceRun>& runs = fences_.at(grid, block);
  if (runs.size() == kMostFenceRuns) return;
  if (runs.size() && fence.thread % kWarpSize) {
    FenceRun& last = runs[runs.size() - 1];
    if (fence.time == last.time + last.count && fence.thread == last.thread + last.count &&
        fence.block_met == last.block_met && fence.warp_met == last.warp_met &&
        fence.is_for_device == last.is_for_device && fence.has_learnt == last.has_learnt) {
      ++last.count;
      return;
    }
  }
  runs.push(grid, fence);
}

// The time of the first that an access is ordered before, or kAnyTime.
u32 Handoffs::first_fence_after(u64 block, u32 thread, u32 time, bool for_device) const {
  const Growing<FenceRun>* const runs = fences_.find(block);
  if (!runs) return kAnyTime;
  const auto is_over = [&](const FenceRun& run) { return run.time + run.count <= time; };
  for (const FenceRun* run = runs->first_that_fails(is_over); run != runs->end(); ++run) {
    if (for_device && !run->is_for_device) continue;
    if (time <= run->block_met || (for_device && run->has_learnt) ||
        ((run->thread ^ thread) < kWarpSize && time <= run->warp_met)) {
      return run->time < time ? time : run->time;
    }
    if (const u32 lane = thread - run->thread; lane < run->count && time <= run->time + lane) {
      return run->time + lane;
    }
  }
  if (runs->size() < kMostFenceRuns) return kAnyTime;
  return time < runs->end()[-1].time ? runs->end()[-1].time : time;
}

Handoffs::Flag& Handoffs::release(Grid& grid, const void* address, u64 block, Release release,
                                  Node known) {
  Flag& flag = flags_.at(grid, reinterpret_cast<u64>(address));
  if (!flag.chain) {
    chains_.push(grid, {});
    flag.chain = chains_.size();
  }
  flag.latest = release.node = add(grid, {flag.latest, known, flag.chain, 0});
  Growing<Release>& releases = releases_.at(grid, block);
  flag.unlocking = {block, releases.size(), 0, false, false};
  releases.push(grid, release);
  return flag;
}

void Handoffs::discredit_unlocking(Flag& flag) {
  Release& release = (*releases_.find(flag.unlocking.block))[flag.unlocking.index];
  if (flag.unlocking.lacks_block_fence) release.block_fence = 0;
  if (flag.unlocking.lacks_device_fence) release.device_fence = 0;
}

// A thread that reads one flag again and again must not make the graph deeper each time.
Node Handoffs::join(Grid& grid, Node a, Node b) {
  if (!a || !b || a == b || is_on_one_chain(a, b)) return a > b ? a : b;
  if (const Links links = nodes_[a]; !links.chain) {
    if (links.first == b || links.second == b) return a;
    if (is_on_one_chain(links.second, b)) {
      return b < links.second ? a : add(grid, {links.first, b, 0, 0});
    }
  }
  return add(grid, {a, b, 0, 0});
}

void Handoffs::start_search(Grid& grid, Node root, Node oldest) {
  ++search_;
  root_ = root;
  oldest_ = oldest;
  queue_.clear();
  next_in_queue_ = 0;
  reach(grid, root);
}

void Handoffs::reach(Grid& grid, Node node) {
  Links& links = nodes_[node];
  if (node < oldest_ || links.search == search_) return;
  links.search = search_;
  queue_.push(grid, node);
  if (!links.chain) return;
  Chain& chain = chains_[links.chain - 1];
  if (chain.search != search_ || chain.reached < node) chain = {search_, node};
}

bool Handoffs::is_reached(Node node) const {
  const Chain& chain = chains_[nodes_[node].chain - 1];
  return chain.search == search_ && node <= chain.reached;
}

bool Handoffs::precedes(Grid& grid, u64 block, u32 thread, u32 time, Node known,
                        bool is_same_block) {
  const Growing<Release>* const releases = releases_.find(block);
  if (!releases) return false;
  const Release* const end = releases->end();
  const Release* const first =
      releases->first_that_fails([&](const Release& release) { return release.time < time; });
  if (first == end || first->node > known) return false;
  if (known != root_) {
    start_search(grid, known, first->node);
  } else if (first->node < oldest_) {
    // Twice as far back, so that questions about ever older accesses do not each start again.
    const Node distance = known - first->node;
    start_search(grid, known, first->node > distance ? first->node - distance : 1);
  }
  const u32 block_fence = first_fence_after(block, thread, time, false);
  const u32 device_fence = is_same_block ? 0 : first_fence_after(block, thread, time, true);
  for (u32 steps = 2;; steps *= 2) {
    // One thread may hand an access to another of its block, whose fence then makes it public.
    bool is_ordered = false, is_visible = is_same_block;
    for (const Release* release = first; release != end && release->node <= known; ++release) {
      if (!is_reached(release->node)) continue;
      const bool is_same_warp = (release->thread ^ thread) < kWarpSize;
      is_ordered |= (release->has_own_fence ? time : block_fence) <= release->block_fence &&
                    (release->thread == thread || time <= release->block_met ||
                     (is_same_warp && time <= release->warp_met));
      is_visible |= (release->has_own_fence ? time : device_fence) <= release->device_fence;
      if (is_ordered && is_visible) return true;
    }
    if (next_in_queue_ == queue_.size()) return false;
    for (u32 step = 0; step < steps && next_in_queue_ < queue_.size(); ++step) {
      const Links links = nodes_[queue_[next_in_queue_++]];
      reach(grid, links.first);
      reach(grid, links.second);
    }
  }
}

}  // namespace ptx
