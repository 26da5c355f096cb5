// The nearest binary64 to each element of the whole polynomial, or NaN where that is not proved.
//
// Horner's rule in no more precision than it needs. The steps of high degree are rough, in one
// word, since their errors are multiplied by small powers. The rest are fine, in two.
//
// Parameters beyond layout.cuh's: INEXACT, which is 1 if B's entries are balls (high, low, rest);
// and RADII. States and coefficients are (high, low), or with RADII (high, radius, low), where
// |low| <= u |high|. A rough state has no low word.
//
// Claim. Let no sum have more than n products, with n^2 u < 1/16, and let M be the sum of
// |weight| |high| over them. Apart from underflow, a sum's own roundings stay within g M:
//   rough, g = (n + 2) u:        n fused roundings, and the factors' low words, which are left out;
//   fine,  g = 2 (n + 3)^2 u^2:  the high words are multiplied and added exactly. The low word
//     stays below (n + 3) u M and is rounded 2 n times; the other roundings cost (n + 4) u^2 M, and
//     the product of two low words u^2 M. That leaves more than 8 u^2 M to spare.
// Underflow costs under 2 n times the least subnormal.
//
// Without RADII, p is a bound on the error of every element, which the host derives from that.
// With RADII, each element carries its own. Each radius already holds g |high| for the sum that
// will read it, so the radii's own sum, rounded upward, bounds all of the above. A record's numbers
// are g for this step and for the next, and p is the cost of underflow. A radius of zero means that
// every product had a factor of exactly zero, and then p is not added.
#include "balls.cuh"
#include "filter/layout.cuh"

constexpr int PLANES = 2 + RADII, ROUGH_PLANES = 1 + RADII, RESULT_PLANES = 1, WORDS = PLANES;
constexpr bool PHASED = true;
enum { HIGH, RADIUS, LOW = PLANES - 1 };

// The entry is at most `size`, and the part beyond two words, times a state's two, `rest` |high|.
struct Weight {
  double high, low, size, rest;
};

DEVICE Weight weight(const Entries& entries, int entry) {
  const double high = read_once(entries.first + entry);
  if (!INEXACT) return {high, 0.0, fabs(high), 0.0};
  const double low = read_once(entries.second + entry), rest = read_once(entries.third + entry);
  return {high, low, __dadd_ru(fabs(high), __dadd_ru(fabs(low), rest)), __dadd_ru(rest, rest)};
}

struct Total {
  double high[LANES], low[LANES], radius[LANES];
};

// total + a y, where `size` is at least |a|.
template <bool Fine>
DEVICE void add_ball(Total& total, int lane, double a, double size, const Planes<PLANES>& y,
                     bool opening) {
  const double high = y.plane[HIGH].at[lane];
  if (RADII) total.radius[lane] = __fma_ru(size, y.plane[RADIUS].at[lane], total.radius[lane]);
  if (Fine) {
    const double low = y.plane[LOW].at[lane];
    const Pair sum = add_compensated({total.high[lane], total.low[lane]}, high, low, a, opening);
    total.high[lane] = sum.high, total.low[lane] = sum.low;
  } else {
    total.high[lane] = __fma_rn(a, high, total.high[lane]);
  }
}

template <bool Fine>
DEVICE void add_entry(Total& total, const Weight& b, const Planes<PLANES>& y, bool opening) {
  EACH_LANE {
    add_ball<Fine>(total, lane, b.high, INEXACT ? b.size : fabs(b.high), y, opening);
    const double high = y.plane[HIGH].at[lane];
    if (INEXACT && RADII) total.radius[lane] = __fma_ru(b.rest, fabs(high), total.radius[lane]);
    if (INEXACT && Fine) total.low[lane] = __fma_rn(b.low, high, total.low[lane]);
  }
}

template <bool Fine>
DEVICE void add_term(Total& total, const Lanes& x, const Planes<WORDS>& c) {
  EACH_LANE add_ball<Fine>(total, lane, x.at[lane], fabs(x.at[lane]), c, false);
}

template <bool Fine>
DEVICE void add_part(Total& total, const Planes<PLANES>& part) {
  add_term<Fine>(total, splat(1.0), part);
}

// Rounding is monotone: if both ends of a ball round to one number, then all of it does.
DEVICE double nearest(Pair sum, double radius) {
  const double least = add(sum.high, __dsub_rd(sum.low, radius));
  const double most = add(sum.high, __dadd_ru(sum.low, radius));
  return least == most ? add(least, 0.0) : __longlong_as_double(-1);
}

template <bool Fine>
DEVICE Planes<PLANES> finish(const Total& total, const Entries& entries, Record record,
                             Ending end) {
  const double g = record.numbers[end.is_part ? 0 : 1];
  Planes<PLANES> y;
  EACH_LANE {
    const Pair sum =
        Fine ? two_sum(total.high[lane], total.low[lane]) : Pair{total.high[lane], 0.0};
    const double own = total.radius[lane];
    const double radius = RADII ? __dadd_ru(own, own != 0 ? entries.p : 0.0) : entries.p;
    const bool is_result = Fine && record.k == 0 && !end.is_part;
    y.plane[HIGH].at[lane] = sum.high;
    if (is_result) y.plane[HIGH].at[lane] = nearest(sum, radius);
    if (RADII) y.plane[RADIUS].at[lane] = __fma_ru(g, fabs(sum.high), radius);
    y.plane[LOW].at[lane] = sum.low;
  }
  return y;
}

#if TILED
#include "filter/tiles.cuh"
#else
#include "filter/steps.cuh"
#endif
