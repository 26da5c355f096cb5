// The operations that every proof assumes, on operands that the compiler cannot see.
// The twin of verify/backends/selftest.py, which holds the operands and the right answers.
//
// One thread per row of `operands` (a, b, c) writes that row of `results`.
extern "C" __global__ void selftest(const double* operands, double* results) {
  const double* in = operands + 3 * threadIdx.x;
  double* out = results + 3 * threadIdx.x;
  out[0] = __fma_rn(in[0], in[1], in[2]);
  out[1] = in[0] * in[1] + in[2];  // Two roundings, unless the compiler contracts it.
  out[2] = static_cast<float>(in[2]);
}
