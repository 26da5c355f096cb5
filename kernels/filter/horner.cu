// Horner's rule for a filter and its derivative: the twin of
// verify/operations/filter/kernels/step.py, with the same roundings in the same order.
//
//   Y  <- (A + theta E) Y  + X C^T
//   dY <- (A + theta E) dY + E Y
//
// Parameters beyond layout.cuh's: DERIVATIVE; COMPENSATE_VALUE and COMPENSATE_DERIVATIVE; and
// COMPENSATE_FINE, which compensates both in the fine steps.
// Entries are those of A and of E on the union of their patterns, and p + q is theta.
// Error: within the allowance of docs/error-analysis/allowance.md for order "horner".
#include "balls.cuh"
#include "filter/layout.cuh"

constexpr int PLANES = 1 + DERIVATIVE, ROUGH_PLANES = PLANES, RESULT_PLANES = PLANES;
constexpr int WORDS = 1 + COMPENSATE_VALUE;
constexpr bool PHASED = COMPENSATE_FINE;

template <bool Fine>
constexpr bool ON_VALUE = COMPENSATE_VALUE || (COMPENSATE_FINE && Fine);
template <bool Fine>
constexpr bool ON_SLOPE = COMPENSATE_DERIVATIVE || (COMPENSATE_FINE && Fine);

template <bool Compensate>
DEVICE Pair accumulate(Pair total, double a, double a_low, double b, bool opening = false) {
  if (Compensate) return add_compensated(total, a, a_low, b, opening);
  return {__fma_rn(a, b, total.high), 0.0};
}

template <bool Compensate>
DEVICE double round_once(Pair total) {
  return Compensate ? add(total.high, total.low) : total.high;
}

// a + theta e, rounded once and in two words; and e.
struct Weight {
  Pair plain, compensated;
  double along;
};

DEVICE Weight weight(const Entries& entries, int entry) {
  const Pair a = {read_once(entries.first + entry), 0.0};
  if (!DERIVATIVE) return {a, a, 0.0};
  const double e = read_once(entries.second + entry);
  return {accumulate<false>(a, entries.p, entries.q, e),
          accumulate<true>(a, entries.p, entries.q, e), e};
}

struct Total {
  Pair value[LANES], slope[LANES];
};

template <bool Fine>
DEVICE void add_entry(Total& total, const Weight& weight, const Planes<PLANES>& y, bool opening) {
  const Pair w = ON_VALUE<Fine> ? weight.compensated : weight.plain;
  const Pair v = ON_SLOPE<Fine> ? weight.compensated : weight.plain;
  EACH_LANE {
    Pair &value = total.value[lane], &slope = total.slope[lane];
    value = accumulate<ON_VALUE<Fine>>(value, w.high, w.low, y.plane[0].at[lane], opening);
    if (DERIVATIVE) {
      const double dy = y.plane[PLANES - 1].at[lane];
      slope = accumulate<ON_SLOPE<Fine>>(slope, v.high, v.low, dy, opening);
      slope = accumulate<ON_SLOPE<Fine>>(slope, weight.along, 0.0, y.plane[0].at[lane]);
    }
  }
}

template <bool Fine>
DEVICE void add_part(Total& total, const Planes<PLANES>& part) {
  EACH_LANE {
    Pair &value = total.value[lane], &slope = total.slope[lane];
    value = accumulate<ON_VALUE<Fine>>(value, 1.0, 0.0, part.plane[0].at[lane]);
    slope = accumulate<ON_SLOPE<Fine>>(slope, 1.0, 0.0, part.plane[PLANES - 1].at[lane]);
  }
}

template <bool Fine>
DEVICE void add_term(Total& total, const Lanes& x, const Planes<WORDS>& c) {
  EACH_LANE {
    Pair& value = total.value[lane];
    const double low = WORDS == 2 ? c.plane[WORDS - 1].at[lane] : 0.0;
    value = accumulate<ON_VALUE<Fine>>(value, c.plane[0].at[lane], low, x.at[lane]);
  }
}

template <bool Fine>
DEVICE void add_older(Total& total, double factor, const Planes<PLANES>& y) {
  EACH_LANE {
    Pair &value = total.value[lane], &slope = total.slope[lane];
    value = accumulate<ON_VALUE<Fine>>(value, factor, 0.0, y.plane[0].at[lane]);
    slope = accumulate<ON_SLOPE<Fine>>(slope, factor, 0.0, y.plane[PLANES - 1].at[lane]);
  }
}

template <bool Fine>
DEVICE Planes<PLANES> finish(const Total& total, const Entries&, Record record, Ending end) {
  Planes<PLANES> y;
  EACH_LANE {
    y.plane[0].at[lane] = round_once<ON_VALUE<Fine>>(total.value[lane]);
    if (DERIVATIVE) y.plane[PLANES - 1].at[lane] = round_once<ON_SLOPE<Fine>>(total.slope[lane]);
  }
  if (RECURRENT && !end.is_part && !record.k) EACH(p, PLANES) EACH_LANE {
    y.plane[p].at[lane] = mul(y.plane[p].at[lane], record.numbers[0]);  // Only the last is not 1.
  }
  return y;
}

#if TILED
#include "filter/tiles.cuh"
#else
#include "filter/steps.cuh"
#endif
