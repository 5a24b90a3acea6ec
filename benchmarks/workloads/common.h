// What the mock's program and the plain C one share: inputs, timing and the line that they print.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { kBlock = 256, kTile = 16, kRepeats = 5 };

static inline double seconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

// Small whole numbers, so that every order of summation gives the same result.
static inline float* make_input(long count, int period) {
  float* values = (float*)malloc(count * sizeof(float));
  for (long i = 0; i < count; ++i) values[i] = i % period;
  return values;
}

static inline void print_result(double figure, const float* values, long count) {
  double checksum = 0;
  for (long i = 0; i < count; ++i) checksum += (double)values[i] * (i % 3 + 1);
  printf("%.9f %.0f\n", figure, checksum);
}
