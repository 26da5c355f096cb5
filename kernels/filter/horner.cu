// One Horner step of a filter and its derivative: the twin of
// verify/operations/filter/kernels/step.py, with the same roundings in the same order.
//
//   Y  <- (A + theta E) Y  + X C^T
//   dY <- (A + theta E) dY + E Y
//
// Parameters beyond layout.cuh's: DERIVATIVE, COMPENSATE_VALUE, COMPENSATE_DERIVATIVE.
// One thread makes each sum, entries in stored order and then channels, so the bits repeat.
// Error: within the allowance of docs/allowance.md for order "horner".
#include "balls.cuh"
#include "filter/layout.cuh"

template <bool Compensate>
__device__ __forceinline__ Pair accumulate(Pair total, double a, double a_low, double b) {
  return Compensate ? add_compensated(total, a, a_low, b) : Pair{__fma_rn(a, b, total.high), 0.0};
}

template <bool Compensate>
__device__ __forceinline__ Lanes round_once(const Pair (&totals)[LANES]) {
  Lanes lanes;
  EACH_LANE lanes.at[lane] = Compensate ? add(totals[lane].high, totals[lane].low)
                                        : totals[lane].high;
  return lanes;
}

// The entry a + theta e: in two words for a compensated sum, else rounded once.
template <bool Compensate>
__device__ __forceinline__ Pair weight(double a, double e, Pair theta) {
  if (!DERIVATIVE) return {a, 0.0};
  return accumulate<Compensate>({a, 0.0}, theta.high, theta.low, e);
}

// `a` and `e` hold A and E on the union of their patterns. A state holds Y and then dY.
// `c` holds the high words and then the low ones. The first step reads no state.
extern "C" __global__ void __launch_bounds__(THREADS)
horner_step(const int* __restrict__ indptr, const int* __restrict__ indices,
            const double* __restrict__ a, const double* __restrict__ e, double theta_high,
            double theta_low, const double* __restrict__ x, const double* __restrict__ c,
            const double* __restrict__ state, double* __restrict__ out, long long rows,
            long long first, long long backwards) {
  const Place place = locate(backwards);
  if (place.row >= rows) return;
  const Pair theta = {theta_high, theta_low};
  Pair value[LANES] = {}, slope[LANES] = {};

  if (!first) {
    const int stop = indptr[place.row + 1];
#pragma unroll 2
    for (int entry = indptr[place.row]; entry < stop; ++entry) {
      const long long source = place.in_row(indices[entry]);
      const double along = DERIVATIVE ? e[entry] : 0.0;
      const Lanes y = load(state, source);
      const Pair w = weight<COMPENSATE_VALUE>(a[entry], along, theta);
      EACH_LANE value[lane] = accumulate<COMPENSATE_VALUE>(value[lane], w.high, w.low, y.at[lane]);
      if (DERIVATIVE) {
        const Lanes dy = load(state, rows * CHANNELS + source);
        const Pair v = weight<COMPENSATE_DERIVATIVE>(a[entry], along, theta);
        EACH_LANE {
          slope[lane] = accumulate<COMPENSATE_DERIVATIVE>(slope[lane], v.high, v.low, dy.at[lane]);
          slope[lane] = accumulate<COMPENSATE_DERIVATIVE>(slope[lane], along, 0.0, y.at[lane]);
        }
      }
    }
  }

  const double* c_low = c + DENSE_TERMS * DENSE_TERMS;
#pragma unroll 8
  for (int j = 0; j < DENSE_TERMS; ++j) {
    const Lanes input = input_factor(x, place, j), high = coefficient_factor(c, place, j);
    const Lanes low = COMPENSATE_VALUE ? coefficient_factor(c_low, place, j) : splat(0.0);
    EACH_LANE value[lane] =
        accumulate<COMPENSATE_VALUE>(value[lane], high.at[lane], low.at[lane], input.at[lane]);
  }

  store(out, place.in_row(place.row), round_once<COMPENSATE_VALUE>(value));
  if (DERIVATIVE) {
    store(out, place.in_row(rows + place.row), round_once<COMPENSATE_DERIVATIVE>(slope));
  }
}
