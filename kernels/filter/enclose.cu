// One Horner step on balls, Y <- B Y + X C^T: the twin of `_step` in
// verify/operations/filter/truth/enclosure.py, with the same roundings in the same order.
//
// Parameter beyond layout.cuh's: INEXACT, which is 1 if B's entries are balls too.
// Claim: if `state` encloses Y, and the words enclose B and C, then `out` encloses the result
// times `shrink`.
#include "balls.cuh"
#include "filter/layout.cuh"

// `state` and `out` hold three planes (high, low, radius) of `rows` rows; `c` holds three too.
// Only the first `input_rows` rows have a term in X. The first step reads no state.
extern "C" __global__ void __launch_bounds__(THREADS)
enclose_step(const int* __restrict__ indptr, const int* __restrict__ indices,
             const double* __restrict__ b_high, const double* __restrict__ b_low,
             const double* __restrict__ b_rest, const double* __restrict__ x,
             const double* __restrict__ c, const double* __restrict__ state,
             double* __restrict__ out, double shrink, double floor, long long rows,
             long long input_rows, long long first, long long backwards) {
  const Place place = locate(backwards);
  if (place.row >= rows) return;
  const long long plane = rows * CHANNELS;
  const int start = indptr[place.row], stop = first ? start : indptr[place.row + 1];
  Sum total[LANES] = {};

#pragma unroll 2
  for (int entry = start; entry < stop; ++entry) {
    const long long source = place.in_row(indices[entry]);
    const Lanes high = load(state, source), low = load(state, plane + source);
    const Lanes radius = load(state, 2 * plane + source);
    EACH_LANE {
      const Ball y = {high.at[lane], low.at[lane], radius.at[lane]};
      total[lane] = add_product(total[lane], b_high[entry], y);
      if (INEXACT) total[lane] = add_remainder(total[lane], b_low[entry], b_rest[entry], y);
    }
  }

  if (place.row < input_rows) {
    constexpr int WORDS = DENSE_TERMS * DENSE_TERMS;
#pragma unroll 4
    for (int j = 0; j < DENSE_TERMS; ++j) {
      const Lanes input = input_factor(x, place, j), high = coefficient_factor(c, place, j);
      const Lanes low = coefficient_factor(c + WORDS, place, j);
      const Lanes rest = coefficient_factor(c + 2 * WORDS, place, j);
      EACH_LANE total[lane] =
          add_product(total[lane], input.at[lane], {high.at[lane], low.at[lane], rest.at[lane]});
    }
  }

  Lanes high, low, radius;
  EACH_LANE {
    const Ball ball = finish(total[lane], stop - start + DENSE_TERMS, shrink, floor);
    high.at[lane] = ball.high, low.at[lane] = ball.low, radius.at[lane] = ball.radius;
  }
  const long long target = place.in_row(place.row);
  store(out, target, high);
  store(out, plane + target, low);
  store(out, 2 * plane + target, radius);
}
