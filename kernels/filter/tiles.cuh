// The schedule of cone tiles. A block holds its own rows and their influence cone in shared memory,
// and runs many degrees there. X and the entries are read once a pass, into registers.
//
// plan/tiling.py makes the tables, and checks what this file rests on: a row at level n reads only
// rows of its tile up to level n + 1. So with n steps still to come, the levels up to n are right.
// What the others compute is never used. Each sum has the order of steps.cuh, and so its bits.
//
// Parameters: OWNED rows to a thread; HELD entries of each in registers, and OVERFLOW if a row has
// more; SHORTEST, the fewest that a row has; DIAGONAL, the slot where most rows read themselves, or
// -1; BUFFERS, 1 or 2; STAGED, if a pass's records are copied to shared memory; and DENSE, for
// X C^T: 0 adds its products to the row's sum, 1 sums them apart, and 2 does that on tensor cores.
// STACKED says that some rows have no term in X.
#pragma once

static_assert(INPUTS == CHANNELS);

using State = Planes<PLANES>;

constexpr int BAND = THREADS / GROUPS, CAPACITY = OWNED * BAND;
// A thread keeps its own lanes of X where those are all that it needs; else a narrow row.
constexpr bool OWN_LANES = SCALAR || DENSE == 2, WHOLE_ROW = !OWN_LANES && CHANNELS <= 16;

// Adjacent threads touch adjacent pieces, so adjacent rows cause no bank conflict.
constexpr int PIECE = LANES % 2 ? 1 : 2, PIECES = LANES / PIECE;
struct alignas(8 * PIECE) Piece {
  double at[PIECE];
};
constexpr int BUFFER = PLANES * PIECES * CAPACITY * GROUPS;

DEVICE State read_shared(const Piece* place, int planes) {
  State y = {};
  EACH(p, PLANES) if (p < planes) EACH(n, PIECES) {
    const Piece piece = place[(p * PIECES + n) * CAPACITY * GROUPS];
    EACH(i, PIECE) y.plane[p].at[n * PIECE + i] = piece.at[i];
  }
  return y;
}

DEVICE void write_shared(Piece* place, const State& y, int planes) {
  EACH(p, PLANES) if (p < planes) EACH(n, PIECES) {
    Piece piece;
    EACH(i, PIECE) piece.at[i] = y.plane[p].at[n * PIECE + i];
    place[(p * PIECES + n) * CAPACITY * GROUPS] = piece;
  }
}

struct Row {
  int index, start, level, length;
  int source[HELD];  // As places in a buffer.
  Weight weight[HELD];
  Lanes x[WHOLE_ROW ? GROUPS : 1];
  State y;
#if RECURRENT
  State older;  // Of the step before y. No other row reads it.
#endif
};

struct Tile {
  const unsigned short* sources;  // Of this thread's first row.
  const double* x;
  Entries entries;
  int input_rows, group;
};

template <bool Fine>
DEVICE void add_entries(Total& total, Row& row, int r, const Tile& tile, const Piece* buffer) {
  constexpr int planes = Fine ? PLANES : ROUGH_PLANES;
  EACH(slot, HELD) {
    const Piece* place = buffer + row.source[slot];
    if (slot == DIAGONAL && row.source[slot] != r * THREADS + threadIdx.x) {
      row.y = read_shared(place, planes);
    }
    const State y = slot == DIAGONAL ? row.y : read_shared(place, planes);
    if (slot < SHORTEST || slot < row.length) add_entry<Fine>(total, row.weight[slot], y, !slot);
  }
  for (int slot = HELD; OVERFLOW && slot < row.length; ++slot) {
    const int source = __ldg(tile.sources + slot * CAPACITY + r * BAND) * GROUPS + tile.group;
    const State y = read_shared(buffer + source, planes);
    add_entry<Fine>(total, weight(tile.entries, row.start + slot), y, false);
  }
}

DEVICE Lanes held_factor(const Row& row, const Tile& tile, int j) {
  if (OWN_LANES) return row.x[0];
  if (WHOLE_ROW) return splat(row.x[WHOLE_ROW ? j / LANES : 0].at[j % LANES]);
  const bool has_input = static_cast<unsigned>(row.index) < tile.input_rows;
  return splat(has_input ? tile.x[static_cast<long long>(row.index) * CHANNELS + j] : 0.0);
}

// X C^T, from the high words. A whole warp calls it.
DEVICE void dense_products(Lanes (&terms)[OWNED], const Row (&rows)[OWNED], const Tile& tile,
                           Record record) {
#if DENSE == 2
  // Eight rows by four threads. In product j, thread g gives its lane j, and gets its lanes n and
  // n + 1 as columns 2 g and 2 g + 1. The rows and columns of C^T are picked to match.
  static_assert(GROUPS == 4 && LANES % 2 == 0 && !SCALAR);
  const int column = threadIdx.x % 32 / 4;
  const double* c =
      record.word(0) + tile.group * LANES * CHANNELS + column / 2 * LANES + column % 2;
  EACH(j, LANES) EACH(pair, LANES / 2) {
    const double factor = STAGED ? c[j * CHANNELS + 2 * pair] : __ldg(c + j * CHANNELS + 2 * pair);
    EACH(r, OWNED) {
      asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
                   : "+d"(terms[r].at[2 * pair]), "+d"(terms[r].at[2 * pair + 1])
                   : "d"(rows[r].x[0].at[j]), "d"(factor));
    }
  }
#else
#pragma unroll 16
  for (int j = 0; j < DENSE_TERMS; ++j) {
    const Lanes c = record.factor<1>(j, tile.group * LANES).plane[0];
    EACH(r, OWNED) {
      const Lanes x = held_factor(rows[r], tile, j);
      EACH_LANE terms[r].at[lane] = __fma_rn(c.at[lane], x.at[lane], terms[r].at[lane]);
    }
  }
#endif
}

template <bool Fine>
DEVICE void advance(Row (&rows)[OWNED], const Tile& tile, Record record, const Piece* buffer,
                    bool has_state) {
  Total totals[OWNED] = {};
#if RECURRENT
  State before[OWNED];
  EACH(r, OWNED) before[r] = rows[r].y;  // The diagonal's slot may take its place.
#endif
  if (has_state) EACH(r, OWNED) add_entries<Fine>(totals[r], rows[r], r, tile, buffer);
  if (DENSE) {
    Lanes terms[OWNED] = {};
    dense_products(terms, rows, tile, record);
    EACH(r, OWNED) add_term<Fine>(totals[r], terms[r], Planes<WORDS>{splat(1.0)});
  } else {
#pragma unroll 16
    for (int j = 0; j < DENSE_TERMS; ++j) {
      const Planes<WORDS> c = record.factor<WORDS>(j, tile.group * LANES);
      EACH(r, OWNED) if (!STACKED || rows[r].index < tile.input_rows) {
        add_term<Fine>(totals[r], held_factor(rows[r], tile, j), c);
      }
    }
  }
  EACH(r, OWNED) {
#if RECURRENT
    if (record.numbers[1] != 0) add_older<Fine>(totals[r], record.numbers[1], rows[r].older);
    rows[r].older = before[r];
#endif
    const Ending ending = {(has_state ? rows[r].length : 0) + DENSE_TERMS + RECURRENT, false};
    rows[r].y = finish<Fine>(totals[r], tile.entries, record, ending);
  }
}

// For each place of each tile, `heads` has the row, or -1, and its first entry; `shapes` has
// 256 level + length; and `sources` has `longest` slots. A pass runs C_top down to C_bottom.
// With RECURRENT, the planes of the older state follow those of the state from pass to pass.
struct Pass {
  Common common;
  const int2* heads;
  const unsigned short *shapes, *sources;
  long long longest, top, bottom, first;
};

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
tile_pass(Pass pass, double p, double q, const double* __restrict__ x,
          const double* __restrict__ state, double* __restrict__ out) {
  const auto& [common, heads, shapes, sources, longest, top, bottom, first] = pass;
  extern __shared__ __align__(16) Piece buffers[];
  const int input_rows = common.input_rows, fine = common.fine;
  const int place = threadIdx.x / GROUPS, group = threadIdx.x % GROUPS;
  const Tile tile = {sources + blockIdx.x * longest * CAPACITY + place, x,
                     {common.first, common.second, common.third, p, q}, input_rows, group};
  const long long plane = common.rows * CHANNELS;

  Row rows[OWNED] = {};
  EACH(r, OWNED) {
    const long long at = static_cast<long long>(blockIdx.x) * CAPACITY + r * BAND + place;
    const int2 head = __ldg(heads + at);
    const int shape = __ldg(shapes + at);
    rows[r].index = head.x, rows[r].start = head.y;
    rows[r].level = shape >> 8, rows[r].length = shape & 255;
    EACH(slot, HELD) {
      rows[r].source[slot] = __ldg(tile.sources + slot * CAPACITY + r * BAND) * GROUPS + group;
    }
  }
  EACH(r, OWNED) {
    Row& row = rows[r];
    const long long at = static_cast<long long>(row.index) * CHANNELS;
    EACH(slot, HELD) if (slot < row.length) row.weight[slot] =
        weight(tile.entries, row.start + slot);
    if (row.level <= top - bottom && row.index < input_rows) {
      if (OWN_LANES) row.x[0] = load(x, at + group * LANES);
      if (WHOLE_ROW) EACH(g, WHOLE_ROW ? GROUPS : 1) row.x[g] = load(x, at + g * LANES);
    }
    if (!first && row.index >= 0) {
      EACH(p, PLANES) if (p < ROUGH_PLANES || top < fine) {
        row.y.plane[p] = load(state, p * plane + at + group * LANES);
#if RECURRENT
        if (row.level <= top - bottom) {
          row.older.plane[p] = load(state, (PLANES + p) * plane + at + group * LANES);
        }
#endif
      }
    }
  }

  const int last = bottom;
  const double* records = Record::of<WORDS>(common.table, last).numbers;
  if (STAGED) {
    double* staged = reinterpret_cast<double*>(buffers + BUFFERS * BUFFER);
    const int count = Record::of<WORDS>(common.table, top + 1).numbers - records;
    for (int n = threadIdx.x; n < count; n += THREADS) staged[n] = __ldg(records + n);
    records = staged;
    __syncthreads();
  }
  bool has_state = !first, is_live = true;
  for (int k = top; k >= last; --k, has_state = true) {
    Piece* buffer = buffers + k % BUFFERS * BUFFER;
    const bool is_fine = !PHASED || k < fine;
    if (has_state) {
      if (BUFFERS == 1) __syncthreads();
      if (is_live) EACH(r, OWNED) {
        write_shared(buffer + r * THREADS + threadIdx.x, rows[r].y,
                     is_fine ? PLANES : ROUGH_PLANES);
      }
      __syncthreads();
    }
    // Places are in the order of their levels, so a warp's first rows are the last that it needs.
    is_live = __any_sync(~0u, rows[0].level <= k - last);
    if (!is_live) continue;
    const Record record = {Record::of<WORDS>(records, k - last).numbers, k};
    if (is_fine) advance<true>(rows, tile, record, buffer, has_state);
    else advance<false>(rows, tile, record, buffer, has_state);
  }

  const int planes = last > fine ? ROUGH_PLANES : last ? PLANES : RESULT_PLANES;
  EACH(r, OWNED) if (rows[r].level == 0) EACH(p, PLANES) if (p < planes) {
    const long long at = static_cast<long long>(rows[r].index) * CHANNELS + group * LANES;
    store(out, p * plane + at, rows[r].y.plane[p]);
#if RECURRENT
    if (last) store(out, (PLANES + p) * plane + at, rows[r].older.plane[p]);
#endif
  }
}
