// Our scan: a block loads a whole tile of its row before it adds anything.
//
// The order of the sums depends on no parameter, and verify/operations/scan/kernels/twin.py has it:
//   a group of 8 elements is summed serially, in one thread;
//   a span of 32 groups is scanned by doubling, in one warp;
//   a chunk of 32 spans is scanned by doubling, again in every warp, after the only barrier;
//   a carry, which starts at +0, runs over the chunks.
// An element is ((carry + earlier spans) + earlier groups) + its group's partial sum. So in chunk
// c a term meets at most 7 + 5 + 5 + c + 3 additions.
//
// Parameters: GROUPS, of each thread in a tile; LOOPS, whether a row is longer than a tile, which
// is then whole chunks; GENERAL, whether elements move one by one, under any strides. Otherwise
// rows are contiguous and 16-byte aligned, and the width is a multiple of 8.
// A warp stores only what it loaded, so y may be x.
#include "scan/rows.cuh"

constexpr int WARPS = THREADS / 32, SPANS = WARPS * GROUPS, TILE = THREADS * GROUPS * GROUP;
constexpr int CHUNKS = (SPANS + 31) / 32, CHUNK_GROUPS = GROUPS / CHUNKS;
static_assert(SPANS % 32 == 0 || (SPANS < 32 && !LOOPS));

// Inclusive sums over the first LANES lanes. All 32 call together.
template <int LANES>
__device__ __forceinline__ Sum scan_warp(Sum value) {
#pragma unroll
  for (int span = 1; span < LANES; span *= 2) {
    const Sum earlier = __shfl_up_sync(~0u, value, span);
    if (threadIdx.x % 32 >= span) value += earlier;
  }
  return value;
}

__device__ __forceinline__ Group* trading_place() {
  __shared__ Group groups[THREADS];
  return groups;
}

// The general kernel moves element 32 n + lane of a span as a thread's item n, so that neighbours
// travel together. This trades those items for the thread's group, or back. All 32 lanes call it.
template <bool TO_GROUP>
__device__ __forceinline__ Group trade(Group held) {
  if constexpr (GENERAL) {
    Group* groups = trading_place();
    Stored* items = groups[threadIdx.x / 32 * 32].items + threadIdx.x % 32;
    __syncwarp();  // The last trade has been read.
    if constexpr (TO_GROUP) {
#pragma unroll
      for (int n = 0; n < GROUP; ++n) items[32 * n] = held.items[n];
      __syncwarp();
      held = groups[threadIdx.x];
    } else {
      groups[threadIdx.x] = held;
      __syncwarp();
#pragma unroll
      for (int n = 0; n < GROUP; ++n) held.items[n] = items[32 * n];
    }
  }
  return held;
}

// Elements at or past `left` read as zeros, and are not written.
__device__ __forceinline__ Group load(const Stored* at, long long step, int left) {
  if (!GENERAL) return left > 0 ? load_group(at) : Group{};
  Group held;
#pragma unroll
  for (int n = 0; n < GROUP; ++n) held.items[n] = 32 * n < left ? at[32 * n * step] : Stored{};
  return held;
}

__device__ __forceinline__ void store(Stored* at, long long step, int left, const Group& held) {
  if (!GENERAL && left > 0) store_group(at, held);
#pragma unroll
  for (int n = 0; GENERAL && n < GROUP; ++n) {
    if (32 * n < left) at[32 * n * step] = held.items[n];
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) sweep(const Rows rows) {
  __shared__ Sum of_spans[1 + LOOPS][SPANS];  // A warp can be one tile ahead of another.
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const long long x_step = GENERAL ? rows.x_step : 1, y_step = GENERAL ? rows.y_step : 1;
  const int own = GENERAL ? warp * 32 * GROUP + lane : threadIdx.x * GROUP;
  const Stored* x = rows.x + blockIdx.x * rows.x_pitch + own * x_step;
  Stored* y = rows.y + blockIdx.x * rows.y_pitch + own * y_step;
  const int width = rows.width;
  await_earlier_work();

  Sum carry = 0;
  for (int start = 0; LOOPS ? start < width : !start; start += TILE) {
    Sum* totals = of_spans[start / TILE % (1 + LOOPS)];
    const int left = width - start - own;
    Group loaded[GROUPS];
#pragma unroll
    for (int g = 0; g < GROUPS; ++g) {
      const int at = g * THREADS * GROUP;
      loaded[g] = load(x + (start + at) * x_step, x_step, left - at);
    }
#pragma unroll
    for (int first = 0; first < GROUPS; first += CHUNK_GROUPS) {
      Sum sums[CHUNK_GROUPS][GROUP], earlier_groups[CHUNK_GROUPS];
#pragma unroll
      for (int g = 0; g < CHUNK_GROUPS; ++g) {
        widen(trade<true>(loaded[first + g]), sums[g]);
#pragma unroll
        for (int n = 1; n < GROUP; ++n) sums[g][n] += sums[g][n - 1];
        const Sum through = scan_warp<32>(sums[g][GROUP - 1]);
        if (lane == 31) totals[(first + g) * WARPS + warp] = through;
        const Sum before = __shfl_up_sync(~0u, through, 1);
        earlier_groups[g] = lane ? before : 0;
      }
      __syncthreads();
      if (CHUNKS == 1 && !LOOPS) admit_next_kernel();
      const Sum through = scan_warp<SPANS < 32 ? SPANS : 32>(totals[first * WARPS + lane % SPANS]);
#pragma unroll
      for (int g = 0; g < CHUNK_GROUPS; ++g) {
        const int span = g * WARPS + warp, at = (first + g) * THREADS * GROUP;
        const Sum before = __shfl_sync(~0u, through, span - 1);
        const Sum offset = (carry + (span ? before : 0)) + earlier_groups[g];
#pragma unroll
        for (int n = 0; n < GROUP; ++n) sums[g][n] += offset;
        store(y + (start + at) * y_step, y_step, left - at, trade<false>(narrow(sums[g])));
      }
      carry += __shfl_sync(~0u, through, 31);
    }
  }
}
