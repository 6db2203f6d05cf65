/* The workloads whose systems stop often, for tables and doses. They take the default method and
 * tolerances. */
#include <stdlib.h>

#include "ensemble.h"

/* Caches `size` numbers from `least` to `least + range` for each member. */
static ofg_data *put_spread(ofg_context *context, int64_t size, int64_t members, double least,
                            double range, int prime) {
  double *values = allocate(members, size * (int64_t)sizeof *values);
  for (int64_t i = 0; i < members * size; i++) values[i] = least + range * weyl(i + 1, prime);
  ofg_data *data = NULL;
  require(put(context, ofg_items(values, size, members), &data));
  free(values);
  return data;
}

static ofg_data *put_number(ofg_context *context, double number) {
  return put_spread(context, 1, 1, number, 0, 2);
}

enum { HOURS = 720, ROOMS = 5 };

/* p has the conductances, from the outside in, and then the capacities. */
static const char NETWORK[] =
    "#include offgrad_tables.stan\n"
    "real misfit(real wanted, vector y) { return -0.5 * square(y[5] - wanted); }\n"
    "vector rhs(real t, vector y, vector p, vector outdoors, vector heating) {\n"
    "  vector[5] inward = p[1:5] .* (append_row(offgrad_hold(t, 0, 1, outdoors), y[1:4]) - y);\n"
    "  return (inward - append_row(inward[2:5], -offgrad_hold(t, 0, 1, heating))) ./ p[6:10];\n"
    "}\n";

static void *create_network(ofg_context *context, bench_size size, ofg_plan **plan,
                            ofg_status *status) {
  const double y0[] = {15, 15, 15, 15, 15}, centre[] = {5, 5, 5, 5, 5, 40, 20, 10, 2, 0.2};
  ensemble *problem = new_fit(&(ode_system){NETWORK, ROOMS, 2 * ROOMS, y0}, centre, size.count);
  for (int64_t i = 0; i < size.count * 2 * ROOMS; i++)
    ((double *)problem->theta.value.data)[i] = centre[i % 10] * (0.75 + 0.5 * weyl(i + 1, 2));
  double times[HOURS];
  for (int k = 0; k < HOURS; k++) times[k] = k + 1;
  const ofg_argument arguments[] = {
      {.dims = {10}},
      {put_spread(context, HOURS, size.count, 5, 10, 3), OFG_PER_MEMBER},
      {put_spread(context, HOURS, size.count, 0, 20, 5), OFG_PER_MEMBER}};
  ofg_ode_spec spec = {.struct_size = sizeof spec,
                       .source = {NETWORK},
                       .rhs = {"rhs", arguments, 3},
                       .observation_model = {"misfit"},
                       .observations = {put_number(context, 20)},
                       .states = ROOMS,
                       .members = size.count};
  require(put(context, ofg_vector(times, HOURS), &spec.ts));
  *status = ofg_ode_create(context, &spec, plan);
  ofg_data *const held[] = {arguments[1].data, arguments[2].data, spec.observations.data, spec.ts};
  for (int i = 0; i < 4; i++) ofg_data_release(held[i]);
  return problem;
}

const bench_family ode_network_family = {.name = "ode-network",
                                         .gpu_sizes = {{300}, {4096}},
                                         .cpu_sizes = {{300}},
                                         .create = create_network,
                                         .evaluate = evaluate_ensemble,
                                         .summarise = summarise_fit,
                                         .destroy = destroy_ensemble};

static const char SEIR[] =
    "#include offgrad_tables.stan\n"
    "real misfit(real seen, vector y) { return -0.5 * square(100 * y[3] - seen); }\n"
    "vector rhs(real t, vector y, vector beta) {\n"
    "  real infections = offgrad_hold(t, 0, 7, beta) * y[1] * y[3];\n"
    "  return [-infections, infections - 0.25 * y[2], 0.25 * y[2] - 0.2 * y[3]]';\n"
    "}\n";

static void *create_seir(ofg_context *context, bench_size size, ofg_plan **plan,
                         ofg_status *status) {
  const double y0[] = {0.999, 0, 0.001};
  double *times = allocate(size.each, sizeof *times);
  for (int k = 0; k < size.each; k++) times[k] = 7 * (k + 1);
  ensemble *problem = new_fit(&(ode_system){SEIR, 3, (int)size.each, y0}, NULL, size.count);
  for (int64_t i = 0; i < size.count * size.each; i++)
    ((double *)problem->theta.value.data)[i] = 0.15 + 0.2 * weyl(i + 1, 2);
  ofg_ode_spec spec = {.struct_size = sizeof spec,
                       .source = {SEIR},
                       .rhs = {"rhs", &(ofg_argument){.dims = {size.each}}, 1},
                       .observation_model = {"misfit"},
                       .observations = {put_number(context, 1)},
                       .states = 3,
                       .members = size.count};
  require(put(context, ofg_vector(times, size.each), &spec.ts));
  free(times);
  *status = ofg_ode_create(context, &spec, plan);
  ofg_data_release(spec.observations.data);
  ofg_data_release(spec.ts);
  return problem;
}

const bench_family ode_seir_family = {.name = "ode-seir",
                                      .further_sizes = 1,
                                      .gpu_sizes = {{50, 100}, {4096, 100}},
                                      .cpu_sizes = {{50, 100}},
                                      .create = create_seir,
                                      .evaluate = evaluate_ensemble,
                                      .summarise = summarise_fit,
                                      .destroy = destroy_ensemble};

enum { SAMPLES = 12, INTERVAL = 12, DOSES = 168 };

/* p has the rates of absorption, of elimination, and to and from the periphery, and the volume.
 * bench/peers/oral.stan has the same study. */
static const char ORAL[] =
    "real misfit(real seen, vector y) { return -0.5 * square(log(y[2] / seen)); }\n"
    "vector rhs(real t, vector y, vector p) {\n"
    "  real exchanged = p[3] * y[2] - p[4] * y[3];\n"
    "  return [-p[1] * y[1], p[1] * y[1] / p[5] - p[2] * y[2] - exchanged, exchanged]';\n"
    "}\n";

static void *create_study(ofg_context *context, bench_size size, bool is_steady, ofg_plan **plan,
                          ofg_status *status) {
  const double y0[] = {0, 0, 0}, centre[] = {1.2, 0.15, 0.3, 0.1, 35};
  const int64_t records = size.count * SAMPLES;
  const double span = is_steady ? INTERVAL : INTERVAL * DOSES;
  ensemble *problem = new_fit(&(ode_system){ORAL, 3, 5, y0}, centre, size.count);
  double *times = allocate(records, sizeof *times);
  for (int64_t i = 0; i < records; i++)
    times[i] = span / SAMPLES * ((double)(i % SAMPLES) + weyl(i + 1, 3));
  ofg_ode_spec spec = {.struct_size = sizeof spec,
                       .source = {ORAL},
                       .rhs = {"rhs", &(ofg_argument){.dims = {5}}, 1},
                       .observation_model = {"misfit"},
                       .observations = {put_spread(context, 1, records, 1, 2, 5), OFG_PER_RECORD},
                       .states = 3,
                       .members = size.count,
                       .doses = {.time = put_number(context, 0),
                                 .amt = put_number(context, 100),
                                 .ii = put_number(context, INTERVAL),
                                 .addl = put_number(context, is_steady ? 0 : DOSES - 1),
                                 .ss = put_number(context, is_steady)}};
  require(put(context, ofg_items(times, SAMPLES, size.count), &spec.ts));
  free(times);
  *status = ofg_ode_create(context, &spec, plan);
  ofg_data *const held[] = {spec.observations.data, spec.ts,       spec.doses.time,
                            spec.doses.amt,         spec.doses.ii, spec.doses.addl,
                            spec.doses.ss};
  for (int i = 0; i < 7; i++) ofg_data_release(held[i]);
  return problem;
}

static void *create_oral(ofg_context *context, bench_size size, ofg_plan **plan,
                         ofg_status *status) {
  return create_study(context, size, false, plan, status);
}

static void *create_steady_oral(ofg_context *context, bench_size size, ofg_plan **plan,
                                ofg_status *status) {
  return create_study(context, size, true, plan, status);
}

const bench_family ode_oral_family = {.name = "ode-oral",
                                      .create = create_oral,
                                      .evaluate = evaluate_ensemble,
                                      .summarise = summarise_fit,
                                      .destroy = destroy_ensemble};

const bench_family ode_steady_oral_family = {.name = "ode-steady-oral",
                                             .create = create_steady_oral,
                                             .evaluate = evaluate_ensemble,
                                             .summarise = summarise_fit,
                                             .destroy = destroy_ensemble};
