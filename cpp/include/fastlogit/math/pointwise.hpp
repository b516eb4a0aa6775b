// The sigmoid and its relatives, a vector at a time, accurate to a few ulp for every input.
#pragma once

#include <array>
#include <limits>

#include "fastlogit/math/simd.hpp"

namespace fastlogit::simd {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double sqrt2 = 1.4142135623730951;
// log 2 in two parts; the first is short enough for its product with an exponent to be exact.
constexpr double ln2_high = 0x1.62e42feep-1, ln2_low = 0x1.a39ef35793c76p-33;

template <std::size_t N>
FASTLOGIT_INLINE Doubles polynomial(Doubles x, const std::array<double, N>& coefficients) {
  static_assert(N % 2 == 0);
  const Doubles square = x * x;  // Even and odd powers apart: two short chains, not one long one.
  Doubles even = splat(coefficients[N - 2]), odd = splat(coefficients[N - 1]);
  FASTLOGIT_UNROLL
  for (int k = int{N} - 4; k >= 0; k -= 2) {
    even = even * square + coefficients[k];
    odd = odd * square + coefficients[k + 1];
  }
  return odd * x + even;
}

// exp(x) for x <= 0, as 2^k exp(r) with |r| <= log(2) / 2, where 14 Taylor terms are exact.
FASTLOGIT_INLINE Doubles exp_negative(Doubles x) {
  constexpr auto taylor = [] {
    std::array<double, 12> terms{0.5};
    for (std::size_t k = 1; k < terms.size(); ++k) terms[k] = terms[k - 1] / double(k + 2);
    return terms;
  }();
  // Adding this rounds to a whole number and leaves the biased exponent of 2^(k + 64) in the low
  // bits. The 64 is taken out again last, so that subnormal results round once.
  constexpr double shifter = 0x1.8p52 + 1023 + 64;
  x = max(splat(-750), x);
  const Doubles shifted = x * 1.4426950408889634 + shifter, k = shifted - shifter;
  const Doubles r = x - k * ln2_high - k * ln2_low;
  const Doubles series = (polynomial(r, taylor) * r * r + r) * 0x1p-64 + 0x1p-64;
  return series * (Doubles)((Bits)shifted << 52);
}

// log(2^k (1 + f)) for 1 + f within a factor sqrt(2) of 1, by the series of 2 atanh(f / (2 + f)).
FASTLOGIT_INLINE Doubles log_reduced(Doubles k, Doubles f) {
  constexpr auto taylor = [] {
    std::array<double, 10> terms{};
    for (std::size_t i = 0; i < terms.size(); ++i) terms[i] = 2 / double(2 * i + 3);
    return terms;
  }();
  const Doubles s = f / (2 + f), square = s * s;
  return k * ln2_high + (f - (s * (f - square * polynomial(square, taylor)) - k * ln2_low));
}

// log(1 + t) for t in [0, 1].
FASTLOGIT_INLINE Doubles log1p_unit(Doubles t) {
  const auto halve = t > sqrt2 - 1;
  return log_reduced(halve ? splat(1) : splat(0), halve ? 0.5 * t - 0.5 : t);
}

// log(x) for x in [0, 1].
FASTLOGIT_INLINE Doubles log_unit(Doubles x) {
  const Bits bits = (Bits)(x * 0x1p64);  // No longer subnormal.
  const Bits exponent = (bits + ((Bits)splat(1) - (Bits)splat(sqrt2 / 2))) >> 52;
  const Doubles k = (Doubles)(exponent | (Bits)splat(0x1p52)) - (0x1p52 + 1023 + 64);
  const Doubles mantissa = (Doubles)(bits - (exponent << 52) + (Bits)splat(1));
  return x > 0 ? log_reduced(k, mantissa - 1) : splat(-infinity);
}

// Both probabilities of a row from one exponential. Neither is one minus the other, so each keeps
// its relative accuracy in the tails.
struct Logistic {
  Doubles z, t, p, q;

  FASTLOGIT_INLINE static Doubles tail(Doubles z) { return exp_negative(-abs(z)); }

  FASTLOGIT_INLINE Logistic(Doubles log_odds, Doubles its_tail) : z(log_odds), t(its_tail) {
    const Doubles likely = 1 / (1 + t), unlikely = t * likely;
    p = z < 0 ? unlikely : likely;
    q = z < 0 ? likely : unlikely;
  }

  // The row's log loss is hinge(y) + log(1 + t).
  FASTLOGIT_INLINE Doubles hinge(Doubles y) const { return (z < 0 ? -y : 1 - y) * z; }
  FASTLOGIT_INLINE Doubles residual(Doubles y) const { return y * q - (1 - y) * p; }
  FASTLOGIT_INLINE Doubles curvature() const { return p * q; }
};

FASTLOGIT_INLINE Doubles sigmoid(Doubles z) { return Logistic(z, Logistic::tail(z)).p; }

FASTLOGIT_INLINE Doubles log_sigmoid(Doubles z) {
  return min(splat(0), z) - log1p_unit(exp_negative(-abs(z)));
}

// share * value, where no share of an infinite value is nothing.
FASTLOGIT_INLINE Doubles portion(Doubles share, Doubles value) {
  return share == 0 ? share : share * value;
}

FASTLOGIT_INLINE Doubles log_loss_of_logit(Doubles y, Doubles z) {
  return portion(z < 0 ? y : 1 - y, abs(z)) + log1p_unit(exp_negative(-abs(z)));
}

// NaN for a probability outside [0, 1].
FASTLOGIT_INLINE Doubles log_loss_of_probability(Doubles y, Doubles p) {
  const Doubles q = 1 - p;
  const Doubles log_q = log_unit(q) + ((1 - q) - p);  // Puts back what 1 - p rounded away.
  const Doubles loss = -portion(y, log_unit(p)) - portion(1 - y, log_q);
  return p * q >= 0 ? loss : splat(std::numeric_limits<double>::quiet_NaN());
}

}  // namespace fastlogit::simd
