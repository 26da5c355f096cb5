// Horner's rule on balls, Y <- B Y + X C^T: the twin of `_step` in
// verify/operations/filter/truth/enclosure.py, with the same roundings in the same order.
//
// Parameter beyond layout.cuh's: INEXACT, which is 1 if B's entries are balls too.
// States, entries and coefficients are (high, low, radius). p is the floor of `finish`, and a
// record's first number is `shrink`. q bounds the terms that are left out; the last step adds it.
// In a rough step, states and coefficients are (high, radius). A record's second number is 1 in the
// last of those, whose result the fine steps read.
// Claim: if the state encloses Y, and the words enclose B and C, then the next state encloses the
// result times `shrink`. With RECURRENT a state counts as exact, so a radius is of one step alone.
#include "balls.cuh"
#include "filter/layout.cuh"

constexpr int PLANES = 3, ROUGH_PLANES = RECURRENT ? 3 : 2, RESULT_PLANES = 3, WORDS = 3;
constexpr bool PHASED = !RECURRENT;

using Weight = Ball;

DEVICE Weight weight(const Entries& entries, int entry) {
  const double high = read_once(entries.first + entry);
  if (!INEXACT) return {high, 0.0, 0.0};
  return {high, read_once(entries.second + entry), read_once(entries.third + entry)};
}

struct Total {
  Sum at[LANES];
};

DEVICE Ball ball_in(const Planes<3>& planes, int lane) {
  return {planes.plane[0].at[lane], planes.plane[1].at[lane], planes.plane[2].at[lane]};
}

DEVICE Ball state_in(const Planes<PLANES>& y, int lane) {
  const Ball ball = ball_in(y, lane);
  return {ball.high, ball.low, RECURRENT ? 0.0 : ball.radius};
}

template <bool Fine>
DEVICE void add_entry(Total& total, const Weight& b, const Planes<PLANES>& y, bool opening) {
  EACH_LANE {
    Sum& sum = total.at[lane];
    const Ball own = state_in(y, lane);
    sum = Fine ? add_product(sum, b.high, own, opening)
               : add_rounded(sum, b.high, own.high, own.low);
    if (INEXACT && Fine) sum = add_remainder(sum, b.low, b.radius, own);
    if (INEXACT && !Fine) sum = add_bound(sum, add(fabs(b.low), b.radius), own.high, own.low);
  }
}

template <bool>
DEVICE void add_older(Total& total, double factor, const Planes<PLANES>& y) {
  EACH_LANE total.at[lane] = add_product(total.at[lane], factor, state_in(y, lane));
}

template <bool Fine>
DEVICE void add_term(Total& total, const Lanes& x, const Planes<WORDS>& c) {
  EACH_LANE {
    Sum& sum = total.at[lane];
    const Ball own = ball_in(c, lane);
    sum = Fine ? add_product(sum, x.at[lane], own)
               : add_rounded(sum, x.at[lane], own.high, own.low);
  }
}

template <bool Fine>
DEVICE void add_part(Total& total, const Planes<PLANES>& part) {
  add_term<Fine>(total, splat(1.0), part);
}

template <bool Fine>
DEVICE Planes<PLANES> finish(const Total& total, const Entries& entries, Record record,
                             Ending end) {
  const double shrink = end.is_part ? 1.0 : record.numbers[0];
  const bool stays_rough = !Fine && (end.is_part || record.numbers[1] == 0);
  Planes<PLANES> y;
  EACH_LANE {
    Sum sum = total.at[lane];
    if (Fine && PHASED && !record.k && !end.is_part) sum.radius = add(sum.radius, entries.q);
    const Ball ball = finish(sum, end.terms, shrink, entries.p);
    y.plane[0].at[lane] = ball.high;
    y.plane[1].at[lane] = Fine ? ball.low : stays_rough ? ball.radius : 0.0;
    y.plane[2].at[lane] = ball.radius;
  }
  return y;
}

#if TILED
#include "filter/tiles.cuh"
#else
#include "filter/steps.cuh"
#endif
