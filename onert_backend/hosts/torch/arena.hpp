// A range of addresses that hands out blocks, and knows which of its pages are resident but unused.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

constexpr int64_t kAlignment = 64;
constexpr int64_t kNoRoom = -1;
inline const int64_t kPage = sysconf(_SC_PAGESIZE);

inline int64_t round_up(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

// Returns to the system the whole pages in a range that we own, and whose contents are dead.
inline void drop_pages(void* start, int64_t size) {
  const int64_t address = reinterpret_cast<intptr_t>(start);
  const int64_t first = round_up(address, kPage), last = (address + size) / kPage * kPage;
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_DONTNEED);
}

// The plan's offsets lie below `planned`. The rest, up to `span`, is spare room for what the plan
// did not foresee. Addresses cost nothing until they are used.
class PagedArena {
 public:
  // As on the heap, a vector load may run a little past the last block.
  static int64_t mapped_bytes(int64_t span) { return round_up(span, kPage) + kPage; }

  PagedArena(char* base, int64_t planned, int64_t span)
      : base_(base),
        planned_(round_up(planned, kAlignment)),
        span_(round_up(span, kPage)),
        gaps_{{0, span_}},
        is_idle_(span_ / kPage) {}
  PagedArena(const PagedArena&) = delete;
  ~PagedArena() { munmap(base_, mapped_bytes(span_)); }

  void* address(int64_t offset) const { return base_ + offset; }

  // The bytes of the pages that have been used, and that no live block touches now.
  int64_t idle_bytes() const { return idle_pages_ * kPage; }

  // Whether a block at this offset would be aligned, inside the arena and clear of all others.
  bool is_free(int64_t offset, int64_t size) const {
    if (offset < 0 || offset % kAlignment) return false;
    const auto above = gaps_.upper_bound(offset);
    return above != gaps_.begin() && size <= std::prev(above)->second - offset;
  }

  // Returns a free offset, or kNoRoom. Small blocks gather at the top, where they split no gap that
  // a large one needs. A large one takes the tightest gap.
  int64_t find_room(int64_t size, bool spare_only) const {
    size = round_up(size, kAlignment);
    if (size < kPage) {
      for (auto gap = gaps_.rbegin(); gap != gaps_.rend(); ++gap) {
        if (gap->second - size < planned_) break;
        if (gap->second - gap->first >= size) return gap->second - size;
      }
      return kNoRoom;
    }
    int64_t best = kNoRoom;
    int64_t best_room = INT64_MAX;
    for (const auto& [gap_start, end] : gaps_) {
      const int64_t start = spare_only ? std::max(gap_start, planned_) : gap_start;
      const int64_t room = end - start;
      if (size <= room && room < best_room) {
        best = start;
        best_room = room;
      }
    }
    return best;
  }

  // Takes a free range. Returns how many of its bytes are on pages that are not yet resident.
  int64_t take(int64_t offset, int64_t size) {
    const int64_t end = offset + round_up(size, kAlignment);
    const auto gap = std::prev(gaps_.upper_bound(offset));
    const auto [gap_start, gap_end] = *gap;
    gaps_.erase(gap);
    if (gap_start < offset) gaps_.emplace(gap_start, offset);
    if (end < gap_end) gaps_.emplace(end, gap_end);

    const Pages pages = own_pages(offset, end, gap_start, gap_end);
    const int64_t reused = std::count(pages.first, pages.last, true);
    std::fill(pages.first, pages.last, false);
    idle_pages_ -= reused;
    return std::min(size, (pages.last - pages.first - reused) * kPage);
  }

  void give_back(void* block, int64_t size) {
    const int64_t offset = static_cast<char*>(block) - base_;
    const int64_t end = offset + round_up(size, kAlignment);
    int64_t gap_start = offset, gap_end = end;
    if (auto above = gaps_.extract(end)) gap_end = above.mapped();
    const auto next = gaps_.lower_bound(offset);
    if (next != gaps_.begin() && std::prev(next)->second == offset) {
      gap_start = std::prev(next)->first;
    }
    gaps_[gap_start] = gap_end;

    const Pages pages = own_pages(offset, end, gap_start, gap_end);
    std::fill(pages.first, pages.last, true);
    idle_pages_ += pages.last - pages.first;
    if (is_retired_) drop(pages);
  }

  // Returns so many idle bytes to the system, or all that there are. The highest go first.
  void shed(int64_t bytes) {
    int64_t wanted = round_up(std::min(bytes, idle_bytes()), kPage) / kPage;
    for (auto page = is_idle_.rbegin(); wanted > 0;) {
      const auto top = std::find(page, is_idle_.rend(), true);
      page = std::find(top, top + std::min<int64_t>(wanted, is_idle_.rend() - top), false);
      wanted -= page - top;
      drop({page.base(), top.base()});
    }
  }

  // From now on no block is taken, so a page goes back to the system as soon as it is idle.
  void retire() {
    shed(idle_bytes());
    is_retired_ = true;
  }

 private:
  struct Pages {
    std::vector<uint8_t>::iterator first, last;
  };

  // Returns the pages that a block touches and no other does, given the gap that it lies in.
  Pages own_pages(int64_t offset, int64_t end, int64_t gap_start, int64_t gap_end) {
    const int64_t first = std::max(offset, round_up(gap_start, kPage)) / kPage;
    const int64_t last = std::min(round_up(end, kPage), gap_end) / kPage;
    return {is_idle_.begin() + first, is_idle_.begin() + std::max(first, last)};
  }

  void drop(Pages pages) {
    const int64_t count = pages.last - pages.first;
    drop_pages(base_ + (pages.first - is_idle_.begin()) * kPage, count * kPage);
    std::fill(pages.first, pages.last, false);
    idle_pages_ -= count;
  }

  char* base_;
  int64_t planned_, span_;
  std::map<int64_t, int64_t> gaps_;  // from start to end, and no two touch
  std::vector<uint8_t> is_idle_;     // for each page
  int64_t idle_pages_ = 0;
  bool is_retired_ = false;
};
