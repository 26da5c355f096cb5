// The schedule with a launch for each degree. A thread makes one sum, in stored order.
//
// With BALANCED, threads follow a list of units, in which neighbours have about equal work. A unit
// is a row, or a segment of a long one. A second launch then joins each long row's parts, in order.
// The entries of SLICE neighbouring units are interleaved, so that a warp reads whole lines.
// Other parameters: JOINING, for that second launch; and the BATCH of entries read at once.
#pragma once

using State = Planes<PLANES>;

constexpr int SLICE = BALANCED ? 32 : 1;

// It sums `count` entries, or parts, from `start`. A negative target is the part ~target.
struct Unit {
  int start, count, target;
};

template <bool Fine>
DEVICE State read_state(const double* __restrict__ state, long long plane, long long index) {
  State y = {};
  EACH(p, Fine ? PLANES : ROUGH_PLANES) y.plane[p] = load(state, p * plane + index);
  return y;
}

// The next step's state is too large to stay in the cache beside this step's.
DEVICE void store_once(double* to, Lanes y) {
  if (!BALANCED) store(to, 0, y);
  else if (LANES == 2) __stcs(reinterpret_cast<double2*>(to), {y.at[0], y.at[LANES - 1]});
  else EACH_LANE __stcs(to + lane, y.at[lane]);
}

// Where a unit's terms come from.
struct Gather {
  const int* indices;
  const double* __restrict__ from;
  long long plane;
};

// `row` is that of X, and `older` the state of two steps before, if the unit has a term in them.
template <bool Fine>
DEVICE State sum(Unit unit, int channel, Gather gather, Entries entries, const double* row,
                 Record record, bool has_older, const State& older) {
  const auto& [indices, from, plane] = gather;
  Total total = {};
  if (JOINING) {
    // The parts were written early and have left the cache, so all are prefetched.
    const long long start = static_cast<long long>(unit.start) * CHANNELS + channel;
    for (int n = 0; n < unit.count; ++n) EACH(p, Fine ? PLANES : ROUGH_PLANES) {
      asm volatile("prefetch.global.L2 [%0];" ::"l"(from + p * plane + start + n * CHANNELS));
    }
#pragma unroll 8
    for (int n = 0; n < unit.count; ++n) {
      add_part<Fine>(total, read_state<Fine>(from, plane, start + n * CHANNELS));
    }
  }
  // A batch's loads are all in flight before the first is needed.
  for (int n = 0; !JOINING && n < unit.count; n += BATCH) {
    int sources[BATCH];
    Weight weights[BATCH];
    State y[BATCH];
    EACH(b, BATCH) if (n + b < unit.count) {
      const int entry = unit.start + (n + b) * SLICE;
      sources[b] = read_once(indices + entry), weights[b] = weight(entries, entry);
    }
    EACH(b, BATCH) if (n + b < unit.count) {
      y[b] = read_state<Fine>(from, plane, static_cast<long long>(sources[b]) * CHANNELS + channel);
    }
    EACH(b, BATCH) if (n + b < unit.count) add_entry<Fine>(total, weights[b], y[b], false);
  }
  if (row) {
#pragma unroll 8
    for (int j = 0; j < DENSE_TERMS; ++j) {
      Lanes factor;
      EACH_LANE factor.at[lane] = read_once(row + (SCALAR ? channel + lane : j));
      add_term<Fine>(total, factor, record.factor<WORDS>(j, channel));
    }
  }
#if RECURRENT
  if (has_older) add_older<Fine>(total, record.numbers[1], older);
#endif
  const int terms = unit.count + DENSE_TERMS + RECURRENT;
  return finish<Fine>(total, entries, record, {terms, unit.target < 0});
}

// `state` and `out` hold planes of `rows` rows, and `parts` planes of `part_rows`. There are
// `count` units. The first step reads no state, and takes the rows as they lie. With RECURRENT, `out`
// holds the state of two steps before.
struct Sweep {
  Common common;
  const int *indptr, *indices;
  const Unit* units;
  long long part_rows, count, k, first;
};

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
step(Sweep sweep, double p, double q, const double* __restrict__ x,
     const double* __restrict__ state, double* __restrict__ out, double* __restrict__ parts) {
  const auto& [common, indptr, indices, units, part_rows, count, k, first] = sweep;
  const auto& [first_words, second_words, third_words, table, rows, input_rows, fine] = common;
  // Successive steps sweep the rows in opposite directions, so that each starts on the data that
  // the one before left in the L2 cache. A list of units has its longest first.
  const long long block = !BALANCED && k % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const long long thread = block * THREADS + threadIdx.x;
  if (thread / GROUPS >= count) return;
  const int index = thread / GROUPS, channel = thread % GROUPS * LANES;

  Unit unit = {0, 0, index};
  if (!first && BALANCED) {
    const Unit* listed = units + index;
    unit = {read_once(&listed->start), read_once(&listed->count), read_once(&listed->target)};
  } else if (!first) {
    unit.start = __ldg(indptr + index), unit.count = __ldg(indptr + index + 1) - unit.start;
  }
  const Entries entries = {first_words, second_words, third_words, p, q};
  const Record record = Record::of<WORDS>(table, k);
  const bool is_part = BALANCED && unit.target < 0,
             has_input = !is_part && unit.target < input_rows;
  const double* from = JOINING ? parts : state;
  const long long plane = (JOINING ? part_rows : rows) * CHANNELS;
  const Gather gather = {indices, from, plane};
  const double* input = has_input ? x + static_cast<long long>(unit.target) * INPUTS : nullptr;
  const bool has_older = RECURRENT && !is_part && record.numbers[1] != 0;
  const long long own = static_cast<long long>(unit.target) * CHANNELS + channel;
  const State older = has_older ? read_state<true>(out, rows * CHANNELS, own) : State{};
  const State y = !PHASED || k < fine
                      ? sum<true>(unit, channel, gather, entries, input, record, has_older, older)
                      : sum<false>(unit, channel, gather, entries, input, record, has_older, older);

  const long long target = is_part ? ~unit.target : unit.target;
  const int planes = k > fine ? ROUGH_PLANES : k || is_part ? PLANES : RESULT_PLANES;
  EACH(p, PLANES) if (p < planes) {
    const long long row = p * (is_part ? part_rows : rows) + target;
    store_once((is_part ? parts : out) + row * CHANNELS + channel, y.plane[p]);
  }
}
