// The enclosure of a softmax: the twin of verify/operations/softmax/truth/enclosure.py and
// exponential.py, which prove each bound. Both make the same roundings in the same order.
#include "balls.cuh"

__device__ __forceinline__ Pair pair_sum(Pair a, Pair b) {
  const Pair sum = two_sum(a.high, b.high);
  return two_sum(sum.high, add(add(a.low, b.low), sum.low));
}

__device__ __forceinline__ Pair pair_product(Pair a, Pair b) {
  const Pair product = two_product(a.high, b.high);
  return two_sum(product.high, __fma_rn(a.high, b.low, __fma_rn(a.low, b.high, product.low)));
}

// `table` holds 2^(i / 256) for i < 256, and then log(2) / 256.
__device__ __forceinline__ Pair scaled_exp(Pair z, const Pair* table) {
  const double k = rint(mul(z.high, 0x1.71547652b82fep8));
  const Pair r = two_sum(__fma_rn(-k, table[256].high, z.high), __fma_rn(-k, table[256].low, z.low));
  double q = __fma_rn(r.high, 1.0 / 5040, 1.0 / 720);
  q = __fma_rn(r.high, __fma_rn(r.high, __fma_rn(r.high, q, 1.0 / 120), 1.0 / 24), 1.0 / 6);
  const Pair square = two_product(r.high, r.high);
  const double least = __fma_rn(r.high, r.low, __fma_rn(0.5, square.low, r.low));
  const double small = __fma_rn(mul(square.high, r.high), q, least);
  const Pair a = two_sum(r.high, mul(0.5, square.high)), b = two_sum(1.0, a.high);
  const long long steps = k;
  const Pair found = pair_product(two_sum(b.high, add(add(b.low, a.low), small)), table[steps & 255]);
  const double power = __longlong_as_double(((steps >> 8) + SCALE + 1023) << 52);
  return {mul(found.high, power), mul(found.low, power)};
}

// A block sums a row of high + low, or of the squares of high. Each thread is one of the lanes.
extern "C" __global__ void __launch_bounds__(THREADS)
row_sums(const double* high, const double* low, long long are_squared, long long width, Pair* sums) {
  __shared__ Pair lanes[THREADS];
  const long long row = blockIdx.x;
  Pair total = {0.0, 0.0};
#pragma unroll 4
  for (long long n = row * width + threadIdx.x; n < (row + 1) * width; n += THREADS) {
    total = pair_sum(total, are_squared ? two_product(high[n], high[n]) : Pair{high[n], low[n]});
  }
  lanes[threadIdx.x] = total;
  __syncthreads();
  if (threadIdx.x) return;
  for (int lane = 1; lane < THREADS && lane < width; ++lane) total = pair_sum(total, lanes[lane]);
  sums[row] = total;
}

extern "C" __global__ void __launch_bounds__(THREADS)
exponentials(const double* x, long long count, long long width, const double* maxima,
             const Pair* scales, const Pair* table, double* high, double* low) {
  const long long n = static_cast<long long>(blockIdx.x) * THREADS + threadIdx.x;
  if (n >= count) return;
  const Pair gap = two_sum(x[n], -maxima[n / width]), scale = scales[n / width];
  Pair found = {0.0, 0.0};
  if (mul(gap.high, scale.high) >= -CUT) found = scaled_exp(pair_product(gap, scale), table);
  high[n] = found.high;
  low[n] = found.low;
}

extern "C" __global__ void __launch_bounds__(THREADS)
quotients(const double* x, long long count, long long width, const Pair* reciprocals,
          double relative, double least, double* high, double* low, double* radius) {
  const long long n = static_cast<long long>(blockIdx.x) * THREADS + threadIdx.x;
  if (n >= count) return;
  const Pair found = pair_product({high[n], low[n]}, reciprocals[n / width]);
  high[n] = found.high;
  low[n] = found.low;
  radius[n] = found.high != 0 ? mul(found.high, relative) : isinf(x[n]) ? 0.0 : least;
}
