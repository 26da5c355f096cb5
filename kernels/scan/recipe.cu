// The recipe of the LuisaCompute study: a block walks its row in chunks of 8 THREADS elements,
// with cub::BlockScan and a carry that starts at +0.
//
// The width is a multiple of the chunk, rows are contiguous and 16-byte aligned, and x and y are
// disjoint. The order of a block's sums is CUB's.
#include <cub/block/block_scan.cuh>

#include "scan/rows.cuh"

using BlockScan = cub::BlockScan<Sum, THREADS, cub::BLOCK_SCAN_WARP_SCANS>;

extern "C" __global__ void __launch_bounds__(THREADS) recipe(const Rows rows) {
  __shared__ BlockScan::TempStorage scratch;
  const Stored* x = rows.x + blockIdx.x * rows.x_pitch;
  Stored* y = rows.y + blockIdx.x * rows.y_pitch;
  await_earlier_work();

  Sum carry = 0;
  for (int at = threadIdx.x * GROUP; at < rows.width; at += THREADS * GROUP) {
    Sum sums[GROUP], total;
    widen(load_group(x + at), sums);
    BlockScan(scratch).InclusiveSum(sums, sums, total);
#pragma unroll
    for (Sum& sum : sums) sum += carry;
    store_group(y + at, narrow(sums));
    carry += total;
    __syncthreads();  // Before the scratch is used again.
  }
}
