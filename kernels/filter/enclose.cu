// Horner's rule on balls, Y <- B Y + X C^T: the twin of `_step` in
// verify/operations/filter/truth/enclosure.py, with the same roundings in the same order.
//
// Parameter beyond layout.cuh's: INEXACT, which is 1 if B's entries are balls too.
// States, entries and coefficients are (high, low, radius). p is the floor of `finish`, and a
// record's first number is `shrink`.
// Claim: if the state encloses Y, and the words enclose B and C, then the next state encloses the
// result times `shrink`. With RECURRENT a state counts as exact, so a radius is of one step alone.
#include "balls.cuh"
#include "filter/layout.cuh"

constexpr int PLANES = 3, ROUGH_PLANES = 3, RESULT_PLANES = 3, WORDS = 3;
constexpr bool PHASED = false;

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

template <bool>
DEVICE void add_entry(Total& total, const Weight& b, const Planes<PLANES>& y, bool opening) {
  EACH_LANE {
    total.at[lane] = add_product(total.at[lane], b.high, state_in(y, lane), opening);
    if (INEXACT) total.at[lane] = add_remainder(total.at[lane], b.low, b.radius, state_in(y, lane));
  }
}

template <bool>
DEVICE void add_older(Total& total, double factor, const Planes<PLANES>& y) {
  EACH_LANE total.at[lane] = add_product(total.at[lane], factor, state_in(y, lane));
}

template <bool>
DEVICE void add_term(Total& total, const Lanes& x, const Planes<WORDS>& c) {
  EACH_LANE total.at[lane] = add_product(total.at[lane], x.at[lane], ball_in(c, lane));
}

template <bool Fine>
DEVICE void add_part(Total& total, const Planes<PLANES>& part) {
  add_term<Fine>(total, splat(1.0), part);
}

template <bool>
DEVICE Planes<PLANES> finish(const Total& total, const Entries& entries, Record record,
                             Ending end) {
  const double shrink = end.is_part ? 1.0 : record.numbers[0];
  Planes<PLANES> y;
  EACH_LANE {
    const Ball ball = finish(total.at[lane], end.terms, shrink, entries.p);
    y.plane[0].at[lane] = ball.high, y.plane[1].at[lane] = ball.low;
    y.plane[2].at[lane] = ball.radius;
  }
  return y;
}

#if TILED
#include "filter/tiles.cuh"
#else
#include "filter/steps.cuh"
#endif
