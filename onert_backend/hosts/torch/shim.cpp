// A CPU allocator for PyTorch that logs a step's allocations and serves them from an arena.
//
// It trusts nothing. A request gets the offset in its row of a table only if no live block overlaps
// that range. Otherwise it gets a gap in the arena, or else goes to the allocator that was there
// before. So a wrong table cannot corrupt memory. Nor can it waste much, by two rules:
//
// 1. In a step, idle pages and live blocks together stay within the most that was ever live.
// 2. Between steps, the arena gives up an idle byte for each byte that PyTorch takes elsewhere.
//
// When to record, to plan and to give up is decided in Python.

#include <c10/core/CPUAllocator.h>

#include <pthread.h>
#include <sys/sysinfo.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <deque>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "arena.hpp"
#include "cursor.hpp"

namespace {

constexpr int64_t kStillLive = -1;
constexpr int64_t kMostBytes = int64_t{1} << 48;  // Larger requests would overflow our sums.
// What a table may have in place of an offset.
constexpr int64_t kOnHeap = -1;
constexpr int64_t kInSpareRoom = -2;

// Time is the number of allocations that a session has made.
struct LogEntry {
  int64_t size, died;
  int64_t row;  // of the table, or kNoRow
};

// The fields are described in session.py.
struct AllocationCounts {
  int64_t served, missed, served_bytes, missed_bytes;
  int64_t improvised_bytes, overflow_bytes, fresh_bytes, peak_bytes;
};

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

int64_t system_bytes() {
  struct sysinfo system {};
  sysinfo(&system);
  return (system.totalram + system.totalswap) * system.mem_unit;
}

// Where a request goes. With no address, that is the heap.
struct Destination {
  void* data = nullptr;
  int64_t row = kNoRow;
  int64_t fresh_bytes = 0;
};

// The state of one wrapper.
struct AllocatorSession {
  std::shared_ptr<PagedArena> arena;
  TableCursor cursor;
  bool is_running = false;

  std::deque<LogEntry> log;  // of this step and the one before
  int64_t log_start = 0;
  int64_t step_start = 0;
  AllocationCounts counts{};

  int64_t live_bytes = 0;  // of its blocks, wherever they are
  int64_t peak_bytes = 0;
  int64_t owed_bytes = 0;  // taken elsewhere since the step, and not yet given up
  bool has_given_way = false;

  int64_t now() const { return log_start + log.size(); }

  // What the two rules overlook, so that a good plan never loses a page.
  int64_t slack() const { return peak_bytes / 64 + (1 << 20); }

  Destination place(int64_t size) {
    if (!arena) return {.fresh_bytes = size};
    const int64_t row = cursor.match(size);
    const bool is_on_plan = row != kNoRow && !cursor.is_lost();
    if (!is_on_plan) {
      counts.improvised_bytes += size;
      return place_in_gap(size, kNoRow);
    }
    const int64_t offset = cursor.offset(row);
    if (offset == kOnHeap) return {.row = row, .fresh_bytes = size};
    if (arena->is_free(offset, size)) return take(offset, size, row);
    if (offset != kInSpareRoom) counts.improvised_bytes += size;
    return place_in_gap(size, row);
  }

  Destination place_in_gap(int64_t size, int64_t row) {
    // While the step follows its plan, the planned gaps are about to be needed.
    const int64_t offset = arena->find_room(size, /*spare_only=*/!cursor.is_lost());
    if (offset != kNoRoom) return take(offset, size, row);
    counts.overflow_bytes += size;
    return {.row = row, .fresh_bytes = size};
  }

  Destination take(int64_t offset, int64_t size, int64_t row) {
    return {arena->address(offset), row, arena->take(offset, size)};
  }

  void count(int64_t size, const Destination& destination) {
    (destination.data ? counts.served : counts.missed) += 1;
    (destination.data ? counts.served_bytes : counts.missed_bytes) += size;
    counts.fresh_bytes += destination.fresh_bytes;
    log.push_back({size, kStillLive, destination.row});
    live_bytes += size;
    peak_bytes = std::max(peak_bytes, live_bytes);
    counts.peak_bytes = peak_bytes;
  }

  // Rule 1.
  void stay_within_peak() {
    if (!arena) return;
    const int64_t excess = live_bytes + arena->idle_bytes() - peak_bytes;
    if (excess > slack()) arena->shed(excess - slack() / 2);
  }

  // Rule 2.
  void give_way(int64_t bytes) {
    if (is_running) return;
    owed_bytes += bytes;
    if (owed_bytes <= slack()) return;
    if (arena) arena->shed(owed_bytes);
    owed_bytes = 0;
    has_given_way = true;
  }
};

// A block keeps its arena alive, so a tensor may outlive its wrapper.
struct LiveBlock {
  AllocatorSession* session;
  int64_t born, size;
  std::shared_ptr<PagedArena> arena;
};

void release(void* data);

class Shim final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t size) override;
  c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void* to, const void* from, size_t count) const override {
    default_copy_data(to, from, count);
  }

  // oneDNN frees through whichever allocator is current, so we stay while any block is ours.
  void leave_if_idle() {
    const bool is_idle = sessions.empty() && blocks.empty();
    if (is_idle && c10::GetCPUAllocator() == this) c10::SetCPUAllocator(heap);
  }

  std::mutex mutex;  // guards everything here, and every session and arena
  c10::Allocator* heap = nullptr;
  std::unordered_map<void*, LiveBlock> blocks;
  std::vector<AllocatorSession*> sessions;
};

// Never destroyed: tensors point to it, and are freed until the process is gone.
Shim& shim = *new Shim;
thread_local AllocatorSession* active = nullptr;

c10::DataPtr Shim::allocate(size_t bytes) {
  AllocatorSession* session = active;
  const int64_t size = bytes;
  if (size <= 0 || size > kMostBytes) return heap->allocate(bytes);

  std::unique_lock lock(mutex);
  const Destination destination = session ? session->place(size) : Destination{.fresh_bytes = size};
  for (AllocatorSession* other : sessions) other->give_way(destination.fresh_bytes);
  void* data = destination.data;
  if (!data) {
    lock.unlock();
    if (!session) return heap->allocate(bytes);
    data = heap->raw_allocate(bytes);
    lock.lock();
  }
  blocks.insert_or_assign(
      data, LiveBlock{session, session->now(), size, destination.data ? session->arena : nullptr});
  session->count(size, destination);
  session->stay_within_peak();
  return {data, data, release, c10::Device(c10::DeviceType::CPU)};
}

void release(void* data) {
  int64_t idle_bytes = 0;
  {
    std::lock_guard lock(shim.mutex);
    if (auto entry = shim.blocks.extract(data)) {
      auto& [session, born, size, arena] = entry.mapped();
      if (session) {
        session->live_bytes -= size;
        const int64_t position = born - session->log_start;
        if (position >= 0) session->log[position].died = session->now();
      }
      if (arena) {
        arena->give_back(data, size);
        shim.leave_if_idle();
        return;
      }
      idle_bytes = size;  // The heap would keep these pages, where rule 1 cannot see them.
    }
  }
  drop_pages(data, idle_bytes);
  shim.heap->raw_deallocate(data);
}

}  // namespace

extern "C" {

// Returns a new session, or null if PyTorch will not take this allocator.
AllocatorSession* shim_open() {
  [[maybe_unused]] static const int forks_handled = pthread_atfork(
      [] { shim.mutex.lock(); }, [] { shim.mutex.unlock(); },
      [] {
        active = nullptr;
        shim.mutex.unlock();
      });
  std::lock_guard lock(shim.mutex);
  c10::Allocator* current = c10::GetCPUAllocator();
  if (current != &shim) {
    if (!current->raw_deleter() || (shim.heap && shim.heap != current)) return nullptr;
    shim.heap = current;
    c10::SetCPUAllocator(&shim);
    if (c10::GetCPUAllocator() != &shim) return nullptr;
  }
  return shim.sessions.emplace_back(new AllocatorSession);
}

void shim_close(AllocatorSession* session) {
  std::lock_guard lock(shim.mutex);
  for (auto entry = shim.blocks.begin(); entry != shim.blocks.end();) {
    LiveBlock& block = entry->second;
    if (block.session == session) block.session = nullptr;
    entry = block.session || block.arena ? std::next(entry) : shim.blocks.erase(entry);
  }
  if (session->arena) session->arena->retire();
  std::erase(shim.sessions, session);
  delete session;
  shim.leave_if_idle();
}

// Gives a session a new arena. Returns false if there is no memory for it.
bool shim_set_arena(AllocatorSession* session, int64_t planned, int64_t span) {
  if (planned > system_bytes()) return false;
  span = std::min(span, 2 * system_bytes());
  const int64_t bytes = PagedArena::mapped_bytes(span);
  // Without MAP_NORESERVE, Linux would refuse the spare room of a step that fills half the memory.
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* base = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (base == MAP_FAILED) return false;
  // The kernel would fill the holes around a live block to make a huge page of them.
  madvise(base, bytes, MADV_NOHUGEPAGE);
  std::lock_guard lock(shim.mutex);
  if (session->arena) session->arena->retire();
  session->arena = std::make_shared<PagedArena>(static_cast<char*>(base), planned, span);
  return true;
}

// Returns the idle pages of a session's arena, and the heap's, to the system.
void shim_rest(AllocatorSession* session) {
  std::lock_guard lock(shim.mutex);
  if (session->arena) session->arena->shed(session->arena->idle_bytes());
  trim_heap();
}

// Begins a step on this thread.
void shim_begin(AllocatorSession* session, const Slot* table, int64_t length) {
  std::lock_guard lock(shim.mutex);
  if (session->has_given_way) trim_heap();  // Now it is the heap's turn.
  session->is_running = true;
  session->has_given_way = false;
  session->owed_bytes = 0;
  session->cursor = TableCursor(table, length);
  session->log.erase(session->log.begin(),
                     session->log.begin() + (session->step_start - session->log_start));
  session->log_start = session->step_start;
  session->step_start = session->now();
  session->counts = {};
  active = session;
}

AllocatorSession* shim_active() { return active; }

// Ends a step, and hands this thread back to the session that it had before.
void shim_end(AllocatorSession* session, AllocatorSession* outer, AllocationCounts* counts) {
  std::lock_guard lock(shim.mutex);
  active = outer;
  session->is_running = false;
  *counts = session->counts;
}

// Copies the last records of the log. Times count from the start of the latest step.
void shim_read_log(AllocatorSession* session, LogEntry* records, int64_t count) {
  std::lock_guard lock(shim.mutex);
  count = std::min<int64_t>(count, session->log.size());
  std::transform(session->log.end() - count, session->log.end(), records, [&](LogEntry record) {
    record.died = record.died == kStillLive ? INT64_MAX : record.died - session->step_start;
    return record;
  });
}

bool shim_is_installed() { return c10::GetCPUAllocator() == &shim; }

}  // extern "C"
