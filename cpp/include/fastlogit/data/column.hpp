// A borrowed column of numbers, of any numeric type and stride.
#pragma once

#include <algorithm>

#include "fastlogit/math/simd.hpp"

namespace fastlogit {

// The rows of one block: `count` from `first` on, or those listed in `picked`.
struct Rows {
  Index first = 0, count = 0;
  const Index* picked = nullptr;

  Index operator[](Index i) const { return picked ? picked[i] : first + i; }
  // Kernels work on eight rows at a time; buffers hold zeros beyond `count`.
  Index padded() const { return round_up(count, 8); }
};

enum class Type { f64, f32, i64, i32, i16, i8, u64, u32, u16, u8 };

struct Column {
  const void* data = nullptr;
  Type type = Type::f64;
  Index stride = 1;  // In elements.

  explicit operator bool() const { return data != nullptr; }

  template <class Use>
  auto visit(Use use) const {
    switch (type) {
      case Type::f32: return use(static_cast<const float*>(data));
      case Type::i64: return use(static_cast<const std::int64_t*>(data));
      case Type::i32: return use(static_cast<const std::int32_t*>(data));
      case Type::i16: return use(static_cast<const std::int16_t*>(data));
      case Type::i8: return use(static_cast<const std::int8_t*>(data));
      case Type::u64: return use(static_cast<const std::uint64_t*>(data));
      case Type::u32: return use(static_cast<const std::uint32_t*>(data));
      case Type::u16: return use(static_cast<const std::uint16_t*>(data));
      case Type::u8: return use(static_cast<const std::uint8_t*>(data));
      default: return use(static_cast<const double*>(data));
    }
  }

  double operator[](Index row) const {
    return visit([&](auto values) { return double(values[row * stride]); });
  }

  Index element_bytes() const {
    return visit([](auto values) { return Index{sizeof *values}; });
  }

  const void* address(Index row) const {
    return static_cast<const char*>(data) + row * stride * element_bytes();
  }

  template <class T>
  void copy(const Rows& rows, T* __restrict to) const {
    const Index count = rows.count, step = stride;
    visit([&](auto values) {
      const auto from = values + rows.first * step;
      if (rows.picked)
        for (Index i = 0; i < count; ++i) to[i] = T(values[rows.picked[i] * step]);
      else if (step == 1)
        for (Index i = 0; i < count; ++i) to[i] = T(from[i]);
      else
        for (Index i = 0; i < count; ++i) to[i] = T(from[i * step]);
    });
    std::fill(to + count, to + rows.padded(), T{0});
  }

  // The rows as padded doubles or floats: in place where they are stored so, else in `scratch`.
  template <class T>
  const T* read(const Rows& rows, T* scratch) const {
    if (type == (sizeof(T) == 8 ? Type::f64 : Type::f32) && stride == 1 && !rows.picked &&
        rows.count == rows.padded())
      return static_cast<const T*>(data) + rows.first;
    copy(rows, scratch);
    return scratch;
  }
};

}  // namespace fastlogit
