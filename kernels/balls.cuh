// Error-free transformations and double-double balls: the twin of verify/numerics/balls.py,
// which states each bound and its reason. Both make the same roundings in the same order.
//
// Any thread may call these alone. Every operation is a round-to-nearest intrinsic, which no
// compiler contracts or reorders, and binary64 subnormals are never flushed.
#pragma once

constexpr double UNIT = 0x1p-53;

struct Pair { double high, low; };

// The numbers within radius of high + low.
struct Ball { double high, low, radius; };

// A sum of balls in progress: the numbers within UNIT * noise + radius of high + low.
struct Sum { double high, low, noise, radius; };

__device__ __forceinline__ double add(double a, double b) { return __dadd_rn(a, b); }
__device__ __forceinline__ double sub(double a, double b) { return __dsub_rn(a, b); }
__device__ __forceinline__ double mul(double a, double b) { return __dmul_rn(a, b); }

// high = fl(a + b), and high + low = a + b exactly.
__device__ __forceinline__ Pair two_sum(double a, double b) {
  const double total = add(a, b), from_b = sub(total, a);
  return {total, add(sub(a, sub(total, from_b)), sub(b, from_b))};
}

// high = fl(a b), and high + low = a b: exactly, or within 2^-1075 if low underflows.
__device__ __forceinline__ Pair two_product(double a, double b) {
  const double product = mul(a, b);
  return {product, __fma_rn(a, b, -product)};
}

// total + (a + a_low) b, with the first-order rounding errors kept in the second word.
// `opening` says that the total is zero. Then the same numbers take fewer operations; only a zero's
// sign may differ, until another term is added.
__device__ __forceinline__ Pair add_compensated(Pair total, double a, double a_low, double b,
                                                bool opening = false) {
  const Pair product = two_product(a, b);
  if (opening) return {product.high, __fma_rn(a_low, b, product.low)};
  const Pair sum = two_sum(total.high, product.high);
  return {sum.high, add(total.low, add(sum.low, __fma_rn(a_low, b, product.low)))};
}

// total + exact * ball.
__device__ __forceinline__ Sum add_product(Sum total, double exact, Ball ball,
                                           bool opening = false) {
  const Pair product = two_product(exact, ball.high);
  const double small = __fma_rn(exact, ball.low, product.low);
  if (opening) return {product.high, small, mul(3.0, fabs(small)), mul(fabs(exact), ball.radius)};
  const Pair sum = two_sum(total.high, product.high);
  const double smaller = add(sum.low, small), low = add(total.low, smaller);
  const double noise = add(total.noise, add(add(fabs(small), fabs(smaller)), fabs(low)));
  return {sum.high, low, noise, __fma_rn(fabs(exact), ball.radius, total.radius)};
}

// total + exact * (y +- radius), in one word.
__device__ __forceinline__ Sum add_rounded(Sum total, double exact, double y, double radius) {
  const double high = __fma_rn(exact, y, total.high);
  return {high, 0.0, add(total.noise, fabs(high)), __fma_rn(fabs(exact), radius, total.radius)};
}

// total + (0 +- size) * (y +- radius).
__device__ __forceinline__ Sum add_bound(Sum total, double size, double y, double radius) {
  return {total.high, total.low, total.noise, __fma_rn(size, add(fabs(y), radius), total.radius)};
}

// total + (low +- rest) * ball: what a factor holds beyond its high word.
__device__ __forceinline__ Sum add_remainder(Sum total, double low, double rest, Ball ball) {
  const double new_low = __fma_rn(low, ball.high, total.low);
  const double spread = add(fabs(ball.low), ball.radius);
  const double radius =
      __fma_rn(rest, add(fabs(ball.high), spread), __fma_rn(fabs(low), spread, total.radius));
  return {total.high, new_low, add(total.noise, fabs(new_low)), radius};
}

// The ball of a sum of `terms` products, times the power of two `shrink`; `floor` >= 2^-1072.
__device__ __forceinline__ Ball finish(Sum total, double terms, double shrink, double floor) {
  const Pair sum = two_sum(total.high, total.low);
  const double radius = __fma_rn(UNIT, total.noise, total.radius);
  const double growth = mul(add(1.0, mul(add(mul(8.0, terms), 16.0), UNIT)), shrink);
  return {mul(sum.high, shrink), mul(sum.low, shrink),
          __fma_rn(radius, growth, mul(add(terms, 1.0), floor))};
}
