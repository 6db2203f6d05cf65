/* The coefficients of Rodas5P, a stiffly accurate Rosenbrock method of order 5 with an embedded one
 * of order 4, for systems of index 1.
 *
 * G. Steinebach, "Construction of Rosenbrock-Wanner method Rodas5P and numerical benchmarks within
 * the Julia Differential Equations package", BIT Numerical Mathematics 63 (2023). They are in the
 * form of Hairer and Wanner, section IV.7, in which stage i of M y' = f(t, y) solves
 *
 *   (M / (h gamma) - J) k_i = f(t + NODES_i h, y + sum COUPLING_ij k_j)
 *                             + M sum (FEEDBACK_ij / h) k_j + h DRIFT_i df/dt.
 *
 * The solution is the last stage's argument plus its k, which is also the estimate of the error. */
#ifndef OFG_ODE_KERNELS_RODAS5P_H
#define OFG_ODE_KERNELS_RODAS5P_H

#include "ode/kernels/ode_real.h"

#define RODAS5P_STAGES 8
#define RODAS5P_GAMMA 0.21193756319429014

/* From this stage on, the node is 1, the drift is 0, and the argument is the last plus its k. */
#define RODAS5P_FIRST_CHAINED 6
#define RODAS5P_DRIFTING_STAGES 5

OFG_TABLE double RODAS5P_NODES[RODAS5P_STAGES] = {
    0, 0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1, 1, 1};

OFG_TABLE ode_real RODAS5P_DRIFT[RODAS5P_STAGES] = {RODAS5P_GAMMA, -0.42387512638858027,
                                                    -0.3384627126235924, 1.8046452872882734,
                                                    2.325825639765069};

OFG_TABLE ode_real RODAS5P_COUPLING[RODAS5P_FIRST_CHAINED][RODAS5P_STAGES] = {
    {0},
    {3},
    {2.849394379747939, 0.45842242204463923},
    {-6.954028509809101, 2.489845061869568, -10.358996098473584},
    {2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641},
    {-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
     0.030198172008377946}};

/* The weight of stage j's k in a stage's argument, or past the last stage, in the step's end. */
OFG_INLINE ode_real rodas5p_coupling(int stage, int j) {
  enum { FULL = RODAS5P_FIRST_CHAINED - 1 };
  return j >= FULL ? 1 : RODAS5P_COUPLING[stage < FULL ? stage : FULL][j];
}

OFG_TABLE ode_real RODAS5P_FEEDBACK[RODAS5P_STAGES][RODAS5P_STAGES] = {
    {0},
    {-14.155112264123755},
    {-17.97296035885952, -2.859693295451294},
    {147.12150275711716, -1.41221402718213, 71.68940251302358},
    {165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306},
    {24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125,
     -0.6610691825249471},
    {30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783,
     -19.097331116725623, -28.087943162872662},
    {37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047,
     -40.06618937091002, -54.66780262877968, -9.48861652309627}};

/* With d_m = sum DENSE_mj k_j, the solution at the fraction s of a step from y to y1 is, to order
 * 4,
 *
 *   (1 - s) y + s y1 + s (1 - s) (d_0 + s d_1 + s² d_2). */
#define RODAS5P_DENSE_TERMS 3

OFG_TABLE ode_real RODAS5P_DENSE[RODAS5P_DENSE_TERMS][RODAS5P_STAGES] = {
    {25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204,
     0.524948541321073, 1.1241088310450404, 0.4272876194431874, -0.17202221070155493},
    {-9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796,
     20.176138334709044, 15.98066361424651, -6.789040303419874, -6.710236069923372},
    {11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643,
     -52.072871366152654, -59.78993625266729, -0.15582684282751913, 4.883087185713722}};

#endif
