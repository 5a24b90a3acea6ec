#include "global/handoffs.h"

namespace ptx {

Node Handoffs::add(Grid& grid, Links links) {
  if (nodes_.size() == kMostNodes) stop_for_lack_of_memory(grid);
  if (nodes_.size() == 0) nodes_.push(grid, {});
  nodes_.push(grid, links);
  return nodes_.size() - 1;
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
  const Release *first = releases->begin(), *const end = releases->end();
  for (const Release* after = end; first != after;) {
    const Release* const middle = first + (after - first) / 2;
    middle->time < time ? first = middle + 1 : after = middle;
  }
  if (first == end || first->node > known) return false;
  if (known != root_) {
    start_search(grid, known, first->node);
  } else if (first->node < oldest_) {
    // Twice as far back, so that questions about ever older accesses do not each start again.
    const Node distance = known - first->node;
    start_search(grid, known, first->node > distance ? first->node - distance : 1);
  }
  for (u32 steps = 2;; steps *= 2) {
    // One thread may hand an access to another of its block, whose fence then makes it public.
    bool is_ordered = false, is_visible = is_same_block;
    for (const Release* release = first; release != end && release->node <= known; ++release) {
      if (!is_reached(release->node)) continue;
      const bool is_same_warp = (release->thread ^ thread) < kWarpSize;
      is_ordered |= time <= release->block_fence &&
                    (release->thread == thread || time <= release->block_met ||
                     (is_same_warp && time <= release->warp_met));
      is_visible |= time <= release->device_fence;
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
