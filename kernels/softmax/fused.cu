// Local fusion in three kernels, and the forms in two and in one, whose tiles redo whole rows.
//
// Each kernel admits the next only after it has awaited earlier work. So once a later phase runs
// at all, x is final, and it may load x before it waits for the phase before it.
#include "softmax/phases.cuh"

__device__ __forceinline__ void take_turn() {
  await_earlier_work();
  admit_next_kernel();
}

KERNEL(extents) {
  Items items;
  take_turn();
  phase_a(job, own_place(job), items);
}

KERNEL(sums) {
  const Place place = own_place(job);
  Items items;
  load_input(job, place, items);
  take_turn();
  phase_b(job, place, items);
}

KERNEL(sums_and_exponentials) {
  const Place place = own_place(job);
  Items items;
  load_input(job, place, items);
  take_turn();
  phase_b(job, place, items);
  store(job, job.held, place, items);
}

KERNEL(quotients_recomputed) {
  const Place place = own_place(job);
  Items items;
  load_input(job, place, items);
  take_turn();
  exponentiate(items, noted_shift(job, place.row));
  phase_c(job, place, items, [&] { return row_sum(job, place.row); });
}

KERNEL(quotients_loaded) {
  const Place place = own_place(job);
  Items items;
  take_turn();
  load(job, job.held, place, items, 0);
  phase_c(job, place, items, [&] { return row_sum(job, place.row); });
}

// Reduces the whole row in this block alone. A term meets one more addition for each tile.
template <class V, class Part>
__device__ __forceinline__ V over_row(const Job& job, long long row, V none, Part part) {
  for (int tile = 0; tile < job.tiles; ++tile) {
    Items items;
    load_input(job, {row, tile}, items);
    none = joined(none, part(items));
  }
  return over_block(none);
}

template <class RowExtent>
__device__ __forceinline__ void finish_alone(const Job& job, Place place, RowExtent extent) {
  start_phase(job, B, place);
  const Shift shift = shift_of(job, extent());
  if (TRACED) write_shift(job, place, shift);
  const Sum total = over_row(job, place.row, Sum(0), [&](Items& items) {
    exponentiate(items, shift);
    return sum_of(items);
  });
  end_phase(job, B, place);
  Items items;
  load_input(job, place, items);
  exponentiate(items, shift);
  phase_c(job, place, items, [&] { return total; });
}

KERNEL(rest) {
  const Place place = own_place(job);
  take_turn();
  finish_alone(job, place, [&] { return row_extent(job, place.row); });
}

KERNEL(whole) {
  const Place place = own_place(job);
  take_turn();
  start_phase(job, A, place);
  const Extent row = over_row(job, place.row, no_extent(), [](Items& x) { return extent_of(x); });
  end_phase(job, A, place);
  finish_alone(job, place, [&] { return row; });
}
