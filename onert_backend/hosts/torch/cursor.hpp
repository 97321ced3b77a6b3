// Follows a step's requests through the table of a recorded step, and finds its place again after
// requests that were added, left out or changed.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

struct Slot {
  int64_t size, offset;
};

constexpr int64_t kNoRow = -1;

class TableCursor {
 public:
  TableCursor() = default;
  TableCursor(const Slot* table, int64_t length) : table_(table, table + length) {}

  int64_t offset(int64_t row) const { return table_[row].offset; }

  // Returns the row for the next request, or kNoRow. A stray request leaves the cursor where it is.
  int64_t match(int64_t size) {
    std::shift_left(recent_.begin(), recent_.end(), 1);
    recent_.back() = size;
    const bool is_expected = next_ < std::ssize(table_) && table_[next_].size == size;
    // Sizes repeat, so just after a stray one size alone is weak evidence.
    const int64_t found = is_expected && since_stray_ >= kAgreement ? next_ : search();
    const int64_t row = found == kNoRow && is_expected ? next_ : found;
    if (row == kNoRow) {
      since_stray_ = 0;
      strays_ += 1;
      lead_bytes_ -= size;
    } else {
      since_stray_ += 1;
      next_ = row + 1;
      lead_bytes_ += size;
    }
    return row;
  }

  // Whether this is another step than the recorded one, as with a batch of another length.
  bool is_lost() const { return strays_ > kFewStrays && lead_bytes_ < 0; }

 private:
  static constexpr int64_t kAgreement = 4;  // sizes in a row that show where we are
  static constexpr int64_t kReach = 512;    // rows searched on each side
  static constexpr int64_t kFewStrays = 8;

  // Returns the nearest row that ends a run of the latest sizes, or kNoRow.
  int64_t search() const {
    for (int64_t distance = 0; distance < kReach; ++distance) {
      if (ends_recent(next_ + distance)) return next_ + distance;
      if (ends_recent(next_ - distance - 1)) return next_ - distance - 1;
    }
    return kNoRow;
  }

  bool ends_recent(int64_t row) const {
    if (row < kAgreement - 1 || row >= std::ssize(table_)) return false;
    return std::equal(recent_.begin(), recent_.end(), table_.begin() + (row + 1 - kAgreement),
                      [](int64_t size, const Slot& slot) { return size == slot.size; });
  }

  std::vector<Slot> table_;
  std::array<int64_t, kAgreement> recent_{};
  int64_t next_ = 0;
  int64_t since_stray_ = kAgreement;
  int64_t strays_ = 0;
  int64_t lead_bytes_ = 0;  // of the requests that had a row, over those that had none
};
