// The phases of a softmax, from which every variant is built. With RMS, x is scaled first.
//
//   A takes a tile's maximum and sum of squares; B exponentiates and sums; C divides and stores.
//
// A term meets PACKS + 2 additions in its thread, 5 in its warp and up to 5 in its block; then
// tiles / 32 + 6 in its row. Each reduction gives all of its threads the same bits, and every tile
// reduces its row in the same order, so a row has one scale and one denominator. No term is
// rescaled, so a wholly masked tile needs no care: its exponentials are exp(-inf) = 0.
#pragma once
#include "softmax/trace.cuh"

enum Phase { A, B, C };
// The intermediate results that tiles exchange. The last three belong to a row, at its first tile.
enum Note { TILE_MAXIMUM, TILE_SQUARES, TILE_SUM, MAXIMUM, SCALE, DENOMINATOR };

struct alignas(2 * sizeof(Sum)) Extent {
  Sum maximum, squares;
};

// An exponential's argument is (x - maximum) scale.
struct Shift {
  Sum maximum, scale;
};

__device__ __forceinline__ Extent no_extent() { return {minus_infinity(), 0}; }
__device__ __forceinline__ Sum joined(Sum a, Sum b) { return a + b; }
__device__ __forceinline__ Extent joined(Extent a, Extent b) {
  return {fmax(a.maximum, b.maximum), a.squares + b.squares};
}

__device__ __forceinline__ Sum swapped(Sum own, int span) { return __shfl_xor_sync(~0u, own, span); }
__device__ __forceinline__ Extent swapped(Extent own, int span) {
  return {swapped(own.maximum, span), RMS ? swapped(own.squares, span) : 0};
}

// Reduces each run of LANES lanes. All 32 call together.
template <int LANES = 32, class V>
__device__ __forceinline__ V over_warp(V own) {
#pragma unroll
  for (int span = 1; span < LANES; span *= 2) own = joined(own, swapped(own, span));
  return own;
}

// All threads call together, and at most once in a kernel for each type.
template <class V>
__device__ __forceinline__ V over_block(V own) {
  __shared__ V of_warps[WARPS];
  own = over_warp(own);
  if (WARPS == 1) return own;
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = own;
  __syncthreads();
  return over_warp<WARPS>(of_warps[threadIdx.x % WARPS]);
}

// Reduces part(0) to part(count - 1). Each warp does so for itself.
template <class V, class Part>
__device__ __forceinline__ V over_parts(V none, int count, Part part) {
#pragma unroll 4
  for (int n = threadIdx.x % 32; n < count; n += 32) none = joined(none, part(n));
  return over_warp(none);
}

template <class V, class Term>
__device__ __forceinline__ V over_items(V none, const Items& items, Term add) {
  V sums[PACK] = {none, none, none, none};
#pragma unroll
  for (int n = 0; n < ITEMS; ++n) sums[n % PACK] = add(sums[n % PACK], items[n]);
  return joined(joined(sums[0], sums[1]), joined(sums[2], sums[3]));
}

__device__ __forceinline__ Extent extent_of(const Items& x) {
  return over_items(no_extent(), x, [](Extent so_far, Sum item) {
    const Sum root = FIT == 2 || item != minus_infinity() ? item : 0;
    return Extent{fmax(so_far.maximum, item), RMS ? fma(root, root, so_far.squares) : 0};
  });
}

__device__ __forceinline__ Sum sum_of(const Items& items) {
  return over_items(Sum(0), items, [](Sum so_far, Sum item) { return so_far + item; });
}

__device__ __forceinline__ Shift shift_of(const Job& job, Extent row) {
  const Sum mean = row.squares / static_cast<Sum>(static_cast<int>(job.width));
  return {row.maximum, RMS ? 1 / sqrt(mean + static_cast<Sum>(job.epsilon)) : 1};
}

__device__ __forceinline__ void to_arguments(Items& x, Shift shift) {
#pragma unroll
  for (Sum& item : x) item = RMS ? (item - shift.maximum) * shift.scale : item - shift.maximum;
}

__device__ __forceinline__ void to_exponentials(Items& arguments) {
#pragma unroll
  for (Sum& item : arguments) item = exp(item);
}

__device__ __forceinline__ void exponentiate(Items& x, Shift shift) {
  to_arguments(x, shift);
  to_exponentials(x);
}

__device__ __forceinline__ Sum* note_at(const Job& job, Note note, long long row) {
  return job.notes + (note * job.rows + row) * job.tiles;
}

__device__ __forceinline__ Sum noted(const Job& job, Note note, long long row, int tile = 0) {
  return __ldcg(note_at(job, note, row) + tile);
}

// A block's first thread writes the note. For a row's note, only the row's first block does.
__device__ __forceinline__ void write_note(const Job& job, Note note, Place place, Sum value) {
  if (!threadIdx.x && (note < MAXIMUM || !place.tile)) note_at(job, note, place.row)[place.tile] = value;
}

__device__ __forceinline__ void write_extent(const Job& job, Place place, Extent tile) {
  write_note(job, TILE_MAXIMUM, place, tile.maximum);
  if (RMS) write_note(job, TILE_SQUARES, place, tile.squares);
}

__device__ __forceinline__ Extent row_extent(const Job& job, long long row) {
  return over_parts(no_extent(), job.tiles, [&](int tile) {
    return Extent{noted(job, TILE_MAXIMUM, row, tile), RMS ? noted(job, TILE_SQUARES, row, tile) : 0};
  });
}

__device__ __forceinline__ Sum row_sum(const Job& job, long long row) {
  return over_parts(Sum(0), job.tiles, [&](int tile) { return noted(job, TILE_SUM, row, tile); });
}

__device__ __forceinline__ void write_shift(const Job& job, Place place, Shift shift) {
  write_note(job, MAXIMUM, place, shift.maximum);
  if (RMS) write_note(job, SCALE, place, shift.scale);
}

__device__ __forceinline__ Shift noted_shift(const Job& job, long long row) {
  return {noted(job, MAXIMUM, row), RMS ? noted(job, SCALE, row) : 1};
}

// The three phases, for tiles that exchange their results through global memory.
__device__ __forceinline__ void phase_a(const Job& job, Place place, Items& x) {
  start_phase(job, A, place);
  load_input(job, place, x);
  write_extent(job, place, over_block(extent_of(x)));
  end_phase(job, A, place);
}

// Leaves the exponentials in place of x.
__device__ __forceinline__ void phase_b(const Job& job, Place place, Items& x) {
  start_phase(job, B, place);
  const Shift shift = shift_of(job, row_extent(job, place.row));
  write_shift(job, place, shift);
  exponentiate(x, shift);
  write_note(job, TILE_SUM, place, over_block(sum_of(x)));
  end_phase(job, B, place);
}

// `denominator` is called once the phase has started.
template <class Denominator>
__device__ __forceinline__ void phase_c(const Job& job, Place place, Items& exponentials,
                                        Denominator denominator, int phase = C) {
  start_phase(job, phase, place);
  const Sum total = denominator(), factor = 1 / total;
  if (TRACED && phase == C) write_note(job, DENOMINATOR, place, total);
#pragma unroll
  for (Sum& item : exponentials) item *= factor;
  store(job, job.y, place, exponentials);
  end_phase(job, phase, place);
}

#define KERNEL_WITH(name, ...) \
  extern "C" __global__ void __launch_bounds__(__VA_ARGS__) name(const __grid_constant__ Job job)
#define KERNEL(name) KERNEL_WITH(name, THREADS)
// At most 64 registers for binary32, so that half of a multiprocessor's registers can hold tiles.
#define CROWDED_KERNEL(name) KERNEL_WITH(name, THREADS, WIDE || THREADS < 64 ? 1 : 1024 / THREADS)
