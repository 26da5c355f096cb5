// The argument of every scan kernel. A block takes the row of its index. Strides are in elements.
#pragma once
#include "overlap.cuh"
#include "storage.cuh"

struct Rows {
  const Stored* x;
  Stored* y;
  long long width, x_pitch, y_pitch, x_step, y_step;
};
