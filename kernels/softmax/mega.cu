// All three phases in one cooperative launch. A tile stays in registers, unless a switch is set.
//
// FLAW plants a fault, to show that the trace and the stress find it.
#include "softmax/phases.cuh"

enum Switch { GRID_WIDE = 1, RELOAD = 2, SPILL = 4 };
enum Flaw { NONE, MISSING_BARRIER, STALE_BARRIER };

// Waits for the blocks of this row, or of the launch, and sees the notes of their first threads.
// A count is never cleared. Every barrier on it adds the same number, and none begins before the
// last is complete, so a block's own ticket tells which multiple to wait for.
__device__ __forceinline__ void barrier(const Job& job, Place place, int nth) {
  if (!threadIdx.x) {
    const bool is_wide = job.switches & GRID_WIDE;
    const Count blocks = is_wide ? gridDim.x : job.tiles;
    Count *count = job.arrivals + (is_wide ? job.first_row : place.row), seen;
    asm volatile("atom.release.gpu.global.add.u64 %0, [%1], 1;" : "=l"(seen) : "l"(count) : "memory");
    const Count goal = (FLAW == STALE_BARRIER ? nth : seen / blocks + 1) * blocks;
    do {
      asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(seen) : "l"(count) : "memory");
    } while (seen < goal);
  }
  __syncthreads();
}

CROWDED_KERNEL(mega) {
  const Place place = own_place(job);
  Items items;
  phase_a(job, place, items);
  if (FLAW != MISSING_BARRIER) barrier(job, place, 1);
  if (job.switches & RELOAD) load_input(job, place, items);
  phase_b(job, place, items);
  if (job.switches & SPILL) store(job, job.held, place, items);
  barrier(job, place, 2);
  if (job.switches & SPILL) load(job, job.held, place, items, 0);
  phase_c(job, place, items, [&] { return row_sum(job, place.row); });
}
