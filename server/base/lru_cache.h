#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

namespace pixmill {

// Values by key, within a budget of bytes; the least recently used go first. Thread-safe.
template <typename Value>
class LruCache {
 public:
  explicit LruCache(int64_t max_bytes) : max_bytes_(max_bytes) {}

  // Null if there is none.
  std::shared_ptr<const Value> Find(std::string_view key) {
    const std::lock_guard lock(mutex_);
    const auto found = by_key_.find(key);
    if (found == by_key_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  // `bytes` is what the value takes. Of two with one key, the first stays. One that would push out
  // a large part of the others is not kept.
  void Add(std::string key, std::shared_ptr<const Value> value, int64_t bytes) {
    bytes += std::ssize(key) + kEntryBytes;
    const std::lock_guard lock(mutex_);
    if (bytes > max_bytes_ / 4 || by_key_.contains(key)) return;
    entries_.push_front({std::move(key), std::move(value), bytes});
    by_key_.emplace(entries_.front().key, entries_.begin());
    for (bytes_ += bytes; bytes_ > max_bytes_; entries_.pop_back()) {
      bytes_ -= entries_.back().bytes;
      by_key_.erase(entries_.back().key);
    }
  }

 private:
  static constexpr int64_t kEntryBytes = 160;

  struct Entry {
    std::string key;
    std::shared_ptr<const Value> value;
    int64_t bytes = 0;
  };

  const int64_t max_bytes_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // The most recently used first.
  std::unordered_map<std::string_view, typename std::list<Entry>::iterator> by_key_;
  int64_t bytes_ = 0;
};

}  // namespace pixmill
