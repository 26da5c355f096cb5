// The schedule with a launch for each degree. A thread makes one sum, in stored order.
//
// With BALANCED, threads follow a list of units, in which neighbours have about equal work. A unit
// is a row, or a segment of a long one. A second launch then joins each long row's parts, in order.
#pragma once

using State = Planes<PLANES>;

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

template <bool Fine>
DEVICE State sum_unit(Unit unit, int channel, const int* __restrict__ indices, Entries entries,
                      const double* __restrict__ x, Record record, const double* __restrict__ from,
                      long long plane, bool has_input, bool joining) {
  Total total = {};
  const int stop = unit.start + unit.count;
  if (BALANCED && joining) {
#pragma unroll 8
    for (long long part = unit.start; part < stop; ++part) {
      add_part<Fine>(total, read_state<Fine>(from, plane, part * CHANNELS + channel));
    }
  } else {
    constexpr int unrolled = UNROLL;
#pragma unroll unrolled
    for (int entry = unit.start; entry < stop; ++entry) {
      const long long source = read_once(indices + entry);
      const State y = read_state<Fine>(from, plane, source * CHANNELS + channel);
      add_entry<Fine>(total, weight(entries, entry), y);
    }
  }
  if (has_input) {
    const double* row = x + static_cast<long long>(unit.target) * CHANNELS;
#pragma unroll 8
    for (int j = 0; j < DENSE_TERMS; ++j) {
      add_term<Fine>(total, input_factor(row, j, channel), record.factor<WORDS>(j, channel));
    }
  }
  return finish<Fine>(total, entries, record, {unit.count + DENSE_TERMS, unit.target < 0});
}

// `state` and `out` hold planes of `rows` rows, and `parts` planes of `part_rows`. Only the first
// `input_rows` rows have a term in X. The first step reads no state, and ignores the units.
extern "C" __global__ void __launch_bounds__(THREADS)
step(const int* __restrict__ indptr, const int* __restrict__ indices,
     const double* __restrict__ first_words, const double* __restrict__ second_words,
     const double* __restrict__ third_words, const double* __restrict__ table, long long rows,
     long long input_rows, long long fine, long long part_rows, double p, double q,
     const Unit* __restrict__ units, long long count, const double* __restrict__ x,
     const double* __restrict__ state, double* __restrict__ out, double* __restrict__ parts,
     long long k, long long first, long long joining) {
  // Successive steps sweep the rows in opposite directions, so that each starts on the data that
  // the one before left in the L2 cache. A list of units has its longest first.
  const long long block = !BALANCED && k % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const long long thread = block * THREADS + threadIdx.x;
  if (thread / GROUPS >= count) return;
  const int index = thread / GROUPS, channel = thread % GROUPS * LANES;

  Unit unit = {0, 0, index};
  if (!first) unit = BALANCED ? units[index] : Unit{indptr[index], indptr[index + 1] - indptr[index], index};
  const Entries entries = {first_words, second_words, third_words, p, q};
  const Record record = Record::of<WORDS>(table, k);
  const bool is_part = BALANCED && unit.target < 0, has_input = !is_part && unit.target < input_rows;
  const double* from = joining ? parts : state;
  const long long plane = (joining ? part_rows : rows) * CHANNELS;
  const State y =
      !PHASED || k < fine
          ? sum_unit<true>(unit, channel, indices, entries, x, record, from, plane, has_input, joining)
          : sum_unit<false>(unit, channel, indices, entries, x, record, from, plane, has_input, joining);

  const long long target = is_part ? ~unit.target : unit.target;
  const int planes = k > fine ? ROUGH_PLANES : k || is_part ? PLANES : RESULT_PLANES;
  EACH(p, PLANES) if (p < planes) {
    const long long row = p * (is_part ? part_rows : rows) + target;
    store(is_part ? parts : out, row * CHANNELS + channel, y.plane[p]);
  }
}
