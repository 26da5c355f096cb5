// The largest magnitude in each of two arrays, or a NaN if it holds one.
//
// Without their signs, binary64 numbers are ordered as their bits are, with every NaN last. A
// maximum does not depend on the order, so the atomics keep the result repeatable.
// `found` starts as two zeros, and THREADS is a multiple of 32.
using Bits = unsigned long long;

extern "C" __global__ void __launch_bounds__(THREADS)
largest(const Bits* __restrict__ first, long long first_count, const Bits* __restrict__ second,
        long long second_count, Bits* found) {
  const int which = blockIdx.x % 2;  // Half of the blocks take each.
  const Bits* array = which ? second : first;
  const long long count = which ? second_count : first_count, stride = gridDim.x / 2 * THREADS;
  Bits most = 0;
#pragma unroll 8
  for (long long n = blockIdx.x / 2 * THREADS + threadIdx.x; n < count; n += stride) {
    most = max(most, array[n] << 1 >> 1);
  }
  for (int span = 16; span; span /= 2) most = max(most, __shfl_xor_sync(~0u, most, span));
  __shared__ Bits of_warps[THREADS / 32];
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = most;
  __syncthreads();
  if (threadIdx.x) return;
  for (const Bits other : of_warps) most = max(most, other);
  atomicMax(found + which, most);
}
