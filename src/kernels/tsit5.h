/* The coefficients of Tsitouras's explicit Runge-Kutta 5(4) pair and its interpolant of order 4.
 *
 * Ch. Tsitouras, "Runge-Kutta pairs of order 5(4) satisfying only the first column simplifying
 * assumption", Computers & Mathematics with Applications 62 (2011). The last stage is taken at the
 * new solution, so it is also the next step's first. */
#ifndef OFG_KERNELS_TSIT5_H
#define OFG_KERNELS_TSIT5_H

#include "kernels/portable.h"

#define TSIT5_STAGES 7

/* The tables are inside functions so that they fold to constants on both back ends. */
OFG_INLINE double tsit5_node(int stage) {
  const double c[TSIT5_STAGES] = {0, 0.161, 0.327, 0.9, 0.9800255409045097, 1, 1};
  return c[stage];
}

OFG_INLINE double tsit5_coupling(int stage, int earlier) {
  const double a[TSIT5_STAGES][TSIT5_STAGES] = {
      {0},
      {0.161},
      {-0.008480655492356989, 0.335480655492357},
      {2.8971530571054935, -6.359448489975075, 4.3622954328695815},
      {5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525},
      {5.86145544294642, -12.92096931784711, 8.159367898576159, -0.071584973281401,
       -0.028269050394068383},
      {0.09646076681806523, 0.01, 0.4798896504144996, 1.379008574103742, -3.290069515436081,
       2.324710524099774}};
  return a[stage][earlier];
}

/* The difference between the weights of the two orders. */
OFG_INLINE double tsit5_error_weight(int stage) {
  const double e[TSIT5_STAGES] = {
      -0.00178001105222577714, -0.0008164344596567469, 0.007880878010261995, -0.1447110071732629,
      0.5823571654525552,      -0.45808210592918697,   0.015151515151515152};
  return e[stage];
}

/* The weights for the solution at the fraction s of a step. */
OFG_INLINE void tsit5_dense_weights(double s, double *b) {
  double s2 = s * s;
  b[0] = -1.0530884977290216 * s * (s - 1.3299890189751412) *
         (s2 - 1.4364028541716351 * s + 0.7139816917074209);
  b[1] = 0.1017 * s2 * (s2 - 2.1966568338249754 * s + 1.2949852507374631);
  b[2] = 2.490627285651252793 * s2 * (s2 - 2.38535645472061657 * s + 1.57803468208092486);
  b[3] = -16.54810288924490272 * s2 * (s - 1.21712927295533244) * (s - 0.61620406037800089);
  b[4] = 47.37952196281928122 * s2 * (s - 1.203071208372362603) * (s - 0.658047292653547382);
  b[5] = -34.87065786149660974 * s2 * (s - 1.2) * (s - 0.666666666666666667);
  b[6] = 2.5 * s2 * (s - 1) * (s - 0.6);
}

#endif
