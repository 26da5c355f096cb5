// Sums of products of balls of many digits: the twin of
// verify/operations/filter/truth/digit_sums.py, which has the bounds and the same bits. One thread
// takes one element. Parameter: DIGITS.
using Index = long long;

constexpr int BITS = 28, ROOM = 4, BATCH = 64, ZERO = -(1 << 29);
constexpr Index BASE = 1 << BITS;
constexpr int BALL = 2 + DIGITS, WEIGHT = 2 + 3, TERM = BALL + 2, LENGTH = ROOM + DIGITS + 1;

__device__ void carry(Index* total) {
  for (int at = LENGTH - 1; at > 0; --at) {
    const Index over = (total[at] + BASE / 2) >> BITS;
    total[at] -= over * BASE;
    total[at - 1] += over;
  }
}

__device__ double add(Index* total, Index top, const int* weight, int length, const int* x) {
  const Index below = top - weight[0] - x[0];
  int digits[DIGITS];
#pragma unroll
  for (int t = 0; t < DIGITS; ++t) digits[t] = x[2 + t];
  for (int j = 0; j < length - 2 && j < DIGITS + 1 - below; ++j) {
    const int digit = weight[2 + j], at = below + j;
#pragma unroll
    for (int t = 0; t < DIGITS; ++t) {
      if (at + t <= DIGITS) total[ROOM + at + t] += static_cast<Index>(digit) * digits[t];
    }
  }
  const double scale = below == 0 ? 1.0 : below == 1 ? 1.0 / BASE : 1.0 / BASE / BASE;
  return (abs(weight[2]) + (abs(weight[3]) + 1.0) / BASE) * scale * x[1] + 2 * (length - 1);
}

__device__ void store(const Index* total, Index top, double radius, int* out) {
  if (top < ZERO / 2) {
    for (int at = 0; at < BALL; ++at) out[at] = at ? 0 : ZERO;
    return;
  }
  int lead = 0;
  while (lead < ROOM && total[lead] == 0) ++lead;
  radius *= 1 + 0x1p-20;
  for (int by = lead; by < ROOM; ++by) radius /= BASE;
  for (; radius > BASE - 2; --lead) radius /= BASE;
  out[0] = top + ROOM - lead;
  out[1] = static_cast<int>(radius) + 2;
  for (int t = 0; t < DIGITS; ++t) out[2 + t] = lead + t >= 0 ? total[lead + t] : 0;
}

extern "C" __global__ void __launch_bounds__(THREADS)
step(const Index* begins, const Index* ends, const int* indices, const int* weights,
     const int* terms, int* pool, Index first, Index last, Index rows, Index channels, Index count,
     Index source, Index target) {
  const Index at = static_cast<Index>(blockIdx.x) * THREADS + threadIdx.x;
  const Index row = first + at / channels, channel = at % channels;
  if (row >= last) return;
  const auto ball = [&](Index slot, Index of) {
    return pool + ((slot * rows + of) * channels + channel) * BALL;
  };
  const Index begin = begins[row], end = ends[row];
  int top = ZERO;
  for (Index entry = begin; entry < end; ++entry) {
    top = max(top, weights[entry * WEIGHT] + *ball(source, indices[entry]));
  }
  for (const int* term = terms; term < terms + count * TERM; term += TERM) {
    top = max(top, term[0] + *ball(term[1], row));
  }
  Index total[LENGTH] = {};
  double radius = 0;
  for (Index batch = begin; batch < end; batch += BATCH / 3) {
    for (Index entry = batch; entry < min(batch + BATCH / 3, end); ++entry) {
      radius += add(total, top, weights + entry * WEIGHT, WEIGHT, ball(source, indices[entry]));
    }
    carry(total);
  }
  for (const int* term = terms; term < terms + count * TERM; term += TERM) {
    radius += add(total, top, term, TERM, ball(term[1], row));
    carry(total);
  }
  store(total, top, radius, ball(target, row));
}
