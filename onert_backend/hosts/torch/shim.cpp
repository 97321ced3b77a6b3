// A CPU allocator for PyTorch that logs a step's allocations and serves them from an arena.
//
// It trusts nothing. The n-th request of a step gets the n-th offset of a table only if its size is
// the table's and no live block overlaps that range. Anything else goes to the allocator that was
// there before. So a wrong table can cost memory, but never corrupt it. All policy is in Python.

#include <c10/core/CPUAllocator.h>

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kStillLive = -1;

// Returns to the system the whole pages in a range that we own, and whose contents are dead.
void drop_pages(void* start, int64_t size) {
  static const uintptr_t page = sysconf(_SC_PAGESIZE);
  const uintptr_t address = reinterpret_cast<uintptr_t>(start);
  const uintptr_t first = (address + page - 1) / page * page, last = (address + size) / page * page;
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_DONTNEED);
}

// Pages of its own, and the ranges of them that are in use.
class Arena {
 public:
  Arena(char* base, int64_t size) : base_(base), size_(size) {}
  ~Arena() { munmap(base_, size_); }

  // Returns the block at an offset, or null if that would not be safe.
  void* take(int64_t offset, int64_t size) {
    if (offset < 0 || offset % kAlignment || size > size_ - offset) return nullptr;
    auto above = live_.lower_bound(offset);
    if (above != live_.end() && above->first < offset + size) return nullptr;
    if (above != live_.begin() && std::prev(above)->second > offset) return nullptr;
    live_.emplace_hint(above, offset, offset + size);
    return base_ + offset;
  }

  void give_back(void* block) { live_.erase(static_cast<char*>(block) - base_); }

  // Returns to the system every page that no live block touches.
  void drop_idle_pages() {
    int64_t start = 0;
    for (auto [offset, end] : live_) {
      drop_pages(base_ + start, offset - start);
      start = end;
    }
    drop_pages(base_ + start, size_ - start);
  }

 private:
  char* base_;
  int64_t size_;
  std::map<int64_t, int64_t> live_;  // from offset to end
};

struct Slot {
  int64_t size, offset;
};

// Time is the number of allocations that a session has made.
struct Record {
  int64_t size, died;
};

struct Tally {
  int64_t served, missed, served_bytes, missed_bytes;
};

// The state of one wrapper.
struct Session {
  std::shared_ptr<Arena> arena;
  std::vector<Slot> table;
  int64_t give_way_after = 0;  // missed bytes in a step, past which the arena's pages are dropped

  std::deque<Record> log;  // of this step and the one before
  int64_t log_start = 0, step_start = 0;
  Tally tally{};

  int64_t now() const { return log_start + log.size(); }
};

// A block keeps its arena alive, so a tensor may outlive its wrapper.
struct Block {
  Session* session;
  int64_t born;
  std::shared_ptr<Arena> arena;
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
    if (!sessions && blocks.empty() && c10::GetCPUAllocator() == this) c10::SetCPUAllocator(heap);
  }

  std::mutex mutex;  // guards everything here, and every session and arena
  c10::Allocator* heap = nullptr;
  std::unordered_map<void*, Block> blocks;
  int sessions = 0;
};

// Never destroyed: tensors point to it, and are freed until the process is gone.
Shim& shim = *new Shim;
thread_local Session* active = nullptr;

void* serve(Session& session, int64_t size) {
  const size_t index = session.now() - session.step_start;
  if (!session.arena || index >= session.table.size()) return nullptr;
  const Slot& slot = session.table[index];
  return slot.size == size ? session.arena->take(slot.offset, size) : nullptr;
}

void count_miss(Session& session, int64_t size) {
  const bool was_within = session.tally.missed_bytes <= session.give_way_after;
  session.tally.missed += 1;
  session.tally.missed_bytes += size;
  if (session.arena && was_within && session.tally.missed_bytes > session.give_way_after) {
    session.arena->drop_idle_pages();
  }
}

c10::DataPtr Shim::allocate(size_t size) {
  Session* session = active;
  if (!session || !size) return heap->allocate(size);

  std::unique_lock lock(mutex);
  void* data = serve(*session, size);
  Block block{session, session->now(), data ? session->arena : nullptr};
  if (data) {
    session->tally.served += 1;
    session->tally.served_bytes += size;
  } else {
    lock.unlock();
    data = heap->raw_allocate(size);
    lock.lock();
    count_miss(*session, size);
  }
  session->log.push_back({static_cast<int64_t>(size), kStillLive});
  blocks.insert_or_assign(data, std::move(block));
  return {data, data, release, c10::Device(c10::DeviceType::CPU)};
}

void release(void* data) {
  int64_t idle_bytes = 0;
  {
    std::lock_guard lock(shim.mutex);
    if (auto entry = shim.blocks.extract(data)) {
      auto& [session, born, arena] = entry.mapped();
      if (session && born >= session->log_start) {
        Record& record = session->log[born - session->log_start];
        record.died = session->now();
        // The heap would keep these pages, so the steps that only record would set the peak.
        if (!session->arena) idle_bytes = record.size;
      }
      if (arena) {
        arena->give_back(data);
        shim.leave_if_idle();
        return;
      }
    }
  }
  drop_pages(data, idle_bytes);
  shim.heap->raw_deallocate(data);
}

}  // namespace

extern "C" {

// Returns a new session, or null if PyTorch will not take this allocator.
Session* shim_open() {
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
  shim.sessions += 1;
  return new Session;
}

void shim_close(Session* session) {
  std::lock_guard lock(shim.mutex);
  for (auto entry = shim.blocks.begin(); entry != shim.blocks.end();) {
    Block& block = entry->second;
    if (block.session == session) block.session = nullptr;
    entry = block.session || block.arena ? std::next(entry) : shim.blocks.erase(entry);
  }
  if (session->arena) session->arena->drop_idle_pages();
  delete session;
  shim.sessions -= 1;
  shim.leave_if_idle();
}

// Gives a session a new arena. Returns false if there is no memory for it.
bool shim_set_arena(Session* session, int64_t size, int64_t give_way_after) {
  size += kAlignment;  // As on the heap, a vector load may run a little past the last block.
  void* base = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) return false;
  std::lock_guard lock(shim.mutex);
  if (session->arena) session->arena->drop_idle_pages();
  session->arena = std::make_shared<Arena>(static_cast<char*>(base), size);
  session->give_way_after = give_way_after;
  return true;
}

// Begins a step on this thread.
void shim_begin(Session* session, const Slot* table, int64_t length) {
  std::lock_guard lock(shim.mutex);
  session->table.assign(table, table + length);
  session->log.erase(session->log.begin(),
                     session->log.begin() + (session->step_start - session->log_start));
  session->log_start = session->step_start;
  session->step_start = session->now();
  session->tally = {};
  active = session;
}

Session* shim_active() { return active; }

// Ends a step, and hands this thread back to the session that it had before.
void shim_end(Session* session, Session* outer, Tally* tally) {
  std::lock_guard lock(shim.mutex);
  active = outer;
  *tally = session->tally;
}

// Copies the last records of the log. Times count from the start of the latest step.
void shim_read_log(Session* session, Record* records, int64_t count) {
  std::lock_guard lock(shim.mutex);
  count = std::min<int64_t>(count, session->log.size());
  std::transform(session->log.end() - count, session->log.end(), records, [&](Record record) {
    record.died = record.died == kStillLive ? INT64_MAX : record.died - session->step_start;
    return record;
  });
}

// Returns the heap's free pages to the system.
void shim_trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

bool shim_is_installed() { return c10::GetCPUAllocator() == &shim; }

}  // extern "C"
