// A launch for each step, with every intermediate result in global memory: nine with RMS, and
// seven without. A step of a whole row has one block for it. Steps are traced by these numbers.
#include "softmax/phases.cuh"

template <class Step>
__device__ __forceinline__ void run(const Job& job, int number, Place place, Step step) {
  await_earlier_work();
  admit_next_kernel();
  start_phase(job, number, place);
  Items items;
  step(place, items);
  end_phase(job, number, place);
}

#define TILE_STEP(number, ...) run(job, number, own_place(job), [&](Place place, Items& items) __VA_ARGS__)
#define ROW_STEP(number, ...) run(job, number, {blockIdx.x, 0}, [&](Place place, Items&) __VA_ARGS__)

KERNEL(tile_maxima) {
  TILE_STEP(0, {
    load_input(job, place, items);
    write_note(job, TILE_MAXIMUM, place, over_block(Extent{extent_of(items).maximum, 0}).maximum);
  });
}

KERNEL(maxima) {
  ROW_STEP(1, {
    const auto part = [&](int tile) { return Extent{noted(job, TILE_MAXIMUM, place.row, tile), 0}; };
    write_note(job, MAXIMUM, place, over_parts(no_extent(), job.tiles, part).maximum);
  });
}

KERNEL(tile_squares) {
  TILE_STEP(2, {
    load_input(job, place, items);
    write_note(job, TILE_SQUARES, place, over_block(extent_of(items).squares));
  });
}

KERNEL(scales) {
  ROW_STEP(3, { write_note(job, SCALE, place, shift_of(job, row_extent(job, place.row)).scale); });
}

KERNEL(arguments) {
  TILE_STEP(4, {
    load_input(job, place, items);
    to_arguments(items, noted_shift(job, place.row));
    store(job, job.held, place, items);
  });
}

KERNEL(exponentials) {
  TILE_STEP(5, {
    load(job, job.held, place, items, 0);
    to_exponentials(items);
    store(job, job.held, place, items);
  });
}

KERNEL(tile_sums) {
  TILE_STEP(6, {
    load(job, job.held, place, items, 0);
    write_note(job, TILE_SUM, place, over_block(sum_of(items)));
  });
}

KERNEL(denominators) {
  ROW_STEP(7, { write_note(job, DENOMINATOR, place, row_sum(job, place.row)); });
}

KERNEL(quotients) {
  const Place place = own_place(job);
  await_earlier_work();
  admit_next_kernel();
  Items items;
  load(job, job.held, place, items, 0);
  phase_c(job, place, items, [&] { return noted(job, DENOMINATOR, place.row); }, 8);
}
