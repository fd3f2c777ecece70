// Rows of numbers, aligned and padded so that a kernel may work in whole vectors.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#ifdef __linux__
#include <sys/mman.h>
#endif

namespace engine {

using Index = std::ptrdiff_t;
constexpr Index kWidestPanel = 64, kCacheLine = 64, kHugePage = 1 << 21;

constexpr Index parts_in(Index count, Index size) { return (count + size - 1) / size; }
constexpr Index round_up(Index count, Index size) { return parts_in(count, size) * size; }
template <class Container>
Index size_of(const Container& container) {
  return Index(container.size());
}

template <class T>
class Rows {
 public:
  Rows() = default;
  Rows(Index rows, Index columns) { reshape(rows, columns); }

  // Unless it only loses rows, the contents are then undefined. The memory is kept for later shapes.
  void reshape(Index rows, Index columns) {
    rows_ = rows;
    columns_ = columns;
    // One line more, or rows of 512 numbers would compete for the same few places in the cache.
    stride_ = round_up(columns, kWidestPanel) + kCacheLine / sizeof(T);
    if (const Index bytes = rows * stride_ * sizeof(T); bytes > capacity_) allocate(std::max(bytes, 2 * capacity_));
  }

  T* operator[](Index row) const { return data_.get() + row * stride_; }
  Index rows() const { return rows_; }
  Index columns() const { return columns_; }
  Index stride() const { return stride_; }

 private:
  struct Free {
    void operator()(T* data) const { std::free(data); }
  };

  // C++17's aligned new and delete are missing on the old macOS that python.org's builds target.
  void allocate(Index bytes) {
    void* memory = nullptr;
    if (posix_memalign(&memory, bytes >= kHugePage ? kHugePage : kCacheLine, bytes)) throw std::bad_alloc();
    data_.reset(static_cast<T*>(memory));
    capacity_ = bytes;
#ifdef __linux__
    if (bytes >= kHugePage) madvise(data_.get(), bytes, MADV_HUGEPAGE);
#endif
  }

  std::unique_ptr<T, Free> data_;
  Index rows_ = 0, columns_ = 0, stride_ = 0, capacity_ = 0;
};

using Matrix = Rows<float>;

}  // namespace engine
