// Vectors as wide as the instruction set being compiled for. They are the compiler's own vector
// types (GCC, Clang), so one kernel source serves SSE2, AVX2, AVX-512 and NEON.
#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <type_traits>
#include <utility>

#define FASTLOGIT_INLINE inline __attribute__((always_inline))
#define FASTLOGIT_LAMBDA __attribute__((always_inline))
#define FASTLOGIT_UNROLL _Pragma("GCC unroll 16")

namespace fastlogit {

using Index = Eigen::Index;
using Vector = Eigen::VectorXd;
using Matrix = Eigen::MatrixXd;

constexpr Index round_up(Index n, Index unit) { return (n + unit - 1) / unit * unit; }

namespace simd {

#if defined(__AVX512F__)
constexpr int bytes = 64;
#elif defined(__AVX2__)
constexpr int bytes = 32;
#else
constexpr int bytes = 16;
#endif

constexpr int lanes = bytes / 8;

typedef double Doubles __attribute__((vector_size(bytes)));
typedef float Floats __attribute__((vector_size(bytes)));
typedef float HalfFloats __attribute__((vector_size(bytes / 2)));
typedef std::uint64_t Bits __attribute__((vector_size(bytes)));

template <class Real>
using Of = std::conditional_t<std::is_same_v<Real, float>, Floats, Doubles>;

// With memcpy in its place, GCC moves vectors through the stack.
template <class V>
struct __attribute__((packed, may_alias)) Unaligned {
  V value;
};

template <class V>
FASTLOGIT_INLINE V read(const void* from) {
  return static_cast<const Unaligned<V>*>(from)->value;
}

template <class V>
FASTLOGIT_INLINE void write(void* to, V v) {
  static_cast<Unaligned<V>*>(to)->value = v;
}

template <class V, class T>
FASTLOGIT_INLINE V broadcast(T x) {
  return x - V{};
}

FASTLOGIT_INLINE Doubles splat(double x) { return broadcast<Doubles>(x); }
FASTLOGIT_INLINE Doubles load(const double* from) { return read<Doubles>(from); }
FASTLOGIT_INLINE void store(double* to, Doubles v) { write(to, v); }

// GCC splits a generic widening into two halves, which doubles the cost of float32 data.
FASTLOGIT_INLINE Doubles load(const float* from) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtps_pd(0xff, _mm256_loadu_ps(from));
#elif defined(__AVX2__)
  return _mm256_cvtps_pd(_mm_loadu_ps(from));
#else
  return Doubles{from[0], from[1]};
#endif
}

FASTLOGIT_INLINE void store(float* to, Doubles v) {
  write(to, __builtin_convertvector(v, HalfFloats));
}

FASTLOGIT_INLINE void add_to(double* to, Doubles v) { store(to, load(to) + v); }

FASTLOGIT_INLINE void add_to(double* to, Floats v) {
  float values[2 * lanes];
  write(values, v);
  add_to(to, load(values));
  add_to(to + lanes, load(values + lanes));
}

// Doubles that add up to what the lanes of `v` do.
FASTLOGIT_INLINE Doubles folded(Doubles v) { return v; }

FASTLOGIT_INLINE Doubles folded(Floats v) {
  float values[2 * lanes];
  write(values, v);
  write(values, read<HalfFloats>(values) + read<HalfFloats>(values + lanes));
  return load(values);
}

FASTLOGIT_INLINE Doubles keep(Doubles v, Bits mask) { return (Doubles)((Bits)v & mask); }
FASTLOGIT_INLINE Doubles abs(Doubles v) { return keep(v, Bits{} + (~std::uint64_t{0} >> 1)); }

// Both pass a NaN in their second argument through.
FASTLOGIT_INLINE Doubles max(Doubles bound, Doubles v) { return bound > v ? bound : v; }
FASTLOGIT_INLINE Doubles min(Doubles bound, Doubles v) { return bound < v ? bound : v; }

FASTLOGIT_INLINE Bits first_lanes(Index count) {
  Bits mask{};
  for (int lane = 0; lane < lanes; ++lane) mask[lane] = lane < count ? ~std::uint64_t{0} : 0;
  return mask;
}

FASTLOGIT_INLINE double maximum(Doubles v) {
  double largest = v[0];
  for (int lane = 1; lane < lanes; ++lane) largest = v[lane] > largest ? v[lane] : largest;
  return largest;
}

// Alternating runs of `Run` lanes from a and b: their even runs, or with Odd their odd ones.
template <int Run, int Odd, int... Lane>
FASTLOGIT_INLINE Doubles weave(Doubles a, Doubles b, std::integer_sequence<int, Lane...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, (Lane + Odd * Run + (Lane & Run ? lanes - Run : 0))...);
#else
  return __builtin_shuffle(a, b, Bits{(Lane + Odd * Run + (Lane & Run ? lanes - Run : 0))...});
#endif
}

template <int Run, int Odd>
FASTLOGIT_INLINE Doubles weave(Doubles a, Doubles b) {
  return weave<Run, Odd>(a, b, std::make_integer_sequence<int, lanes>{});
}

template <int Run = 1>
FASTLOGIT_INLINE double sum(Doubles v) {
  if constexpr (Run == lanes)
    return v[0];
  else
    return sum<2 * Run>(v + weave<Run, 1>(v, v));
}

// Lane i of the result is the sum of v[i], for `lanes` vectors.
template <int Count = lanes>
FASTLOGIT_INLINE Doubles sums(const Doubles* v) {
  if constexpr (Count == 1) {
    return v[0];
  } else {
    const Doubles a = sums<Count / 2>(v), b = sums<Count / 2>(v + Count / 2);
    return weave<Count / 2, 0>(a, b) + weave<Count / 2, 1>(a, b);
  }
}

template <int Run = 1>
FASTLOGIT_INLINE void transpose(Doubles (&v)[lanes]) {
  if constexpr (Run < lanes) {
    FASTLOGIT_UNROLL
    for (int i = 0; i < lanes; ++i) {
      if (i & Run) continue;
      const Doubles a = v[i], b = v[i + Run];
      v[i] = weave<Run, 0>(a, b);
      v[i + Run] = weave<Run, 1>(a, b);
    }
    transpose<2 * Run>(v);
  }
}

// Eight numbers, a cache line, in as many vectors as that takes.
struct Line {
  static constexpr int count = 8 / lanes;
  Doubles v[count];

  template <class Part>
  FASTLOGIT_INLINE static Line of(Part part) {
    Line line;
    FASTLOGIT_UNROLL
    for (int k = 0; k < count; ++k) line.v[k] = part(k);
    return line;
  }

  FASTLOGIT_INLINE static Line at(const double* from) {
    return of([&](int k) FASTLOGIT_LAMBDA { return load(from + k * lanes); });
  }

  FASTLOGIT_INLINE void store_at(double* to) const {
    FASTLOGIT_UNROLL
    for (int k = 0; k < count; ++k) store(to + k * lanes, v[k]);
  }

  FASTLOGIT_INLINE void add_to(double* to) const { (at(to) + *this).store_at(to); }
  FASTLOGIT_INLINE Line squared() const {
    return of([&](int k) FASTLOGIT_LAMBDA { return v[k] * v[k]; });
  }
  FASTLOGIT_INLINE Line operator+(const Line& b) const {
    return of([&](int k) FASTLOGIT_LAMBDA { return v[k] + b.v[k]; });
  }
  FASTLOGIT_INLINE Line operator-(const Line& b) const {
    return of([&](int k) FASTLOGIT_LAMBDA { return v[k] - b.v[k]; });
  }
  FASTLOGIT_INLINE Line operator*(double x) const {
    return of([&](int k) FASTLOGIT_LAMBDA { return v[k] * x; });
  }
};

}  // namespace simd

// Scratch memory, aligned for vectors.
template <class T>
using Buffer = Eigen::Array<T, Eigen::Dynamic, 1>;

}  // namespace fastlogit
