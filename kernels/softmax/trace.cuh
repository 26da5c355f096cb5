// With TRACED, each phase of each tile is counted, and stamped from one clock as it starts and
// ends. The clock is the trace's first word; then come three words by phase, row and tile.
//
// All threads of a block call these together. A phase ends before its block signals, and starts
// after it has waited, so a correct kernel's stamps are in the order of its dependencies.
// A row's last tile is slow to end. Blocks that run in step would otherwise hide a missing wait.
#pragma once
#include "softmax/tile.cuh"

constexpr long long LAG = 200000;  // Cycles.

template <bool ENDS>
__device__ __forceinline__ void stamp(const Job& job, int phase, Place place) {
  if constexpr (TRACED) {
    __syncthreads();
    if (!threadIdx.x) {
      Count* own = job.trace + 1 + 3 * ((phase * job.rows + place.row) * job.tiles + place.tile);
      const long long since = clock64();
      while (ENDS && place.tile == job.tiles - 1 && clock64() - since < LAG) {}
      __threadfence();
      if (!ENDS) atomicAdd(own, 1);
      own[1 + ENDS] = atomicAdd(job.trace, 1) + 1;
      __threadfence();
    }
    __syncthreads();
  }
}

__device__ __forceinline__ void start_phase(const Job& job, int phase, Place place) {
  stamp<false>(job, phase, place);
}

__device__ __forceinline__ void end_phase(const Job& job, int phase, Place place) {
  stamp<true>(job, phase, place);
}
