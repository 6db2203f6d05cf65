/* Finds the job functions of map_rect that a term can run, and writes those terms. */
#include "stan/outline/jobs.h"

#define JOB_FORMALS "(vector shape, vector both, data array[] real x_r, data array[] int x_i)"

/* Each job has its own copy of the shared parameters, so that rank 0 can add their derivatives in
 * job order. A job's result starts with its length. */
void jobs_write_term(const job_functions *all, const job_function *function, text *out) {
  write_located(all->program.blocks[BLOCK_FUNCTIONS], out);
  text_printf(out,
              "vector offgrad_counted(vector result) { return append_row(rows(result), result); }\n"
              "vector offgrad_job" JOB_FORMALS " {\n"
              "  return offgrad_counted(%s(head(both, rows(shape)),"
              " tail(both, rows(both) - rows(shape)), x_r, x_i));\n}\n"
              "vector " JOBS_NAME "(data array[,] real x_r, data array[,] int x_i,"
              " data int shared_count, array[] vector both) {\n"
              "  return map_rect(offgrad_job, rep_vector(0, shared_count), both, x_r, x_i);\n}\n",
              function->name);
}

typedef struct jobs_request {
  const ofg_source *source;
  job_functions *all;
} jobs_request;

static void find_functions(lang_job *job, void *context) {
  const jobs_request *request = context;
  job_functions *all = request->all;
  outline *program = &all->program;
  const token *tokens = lex_program(job, request->source);
  outline_read_blocks(job, tokens, BLOCK_MODEL, program);
  write_located(program->blocks[BLOCK_FUNCTIONS], &program->trials);
  for (const token *each = tokens; each->kind != TOKEN_END; each++) {
    if (!token_is(each, "map_rect") || !token_is(each + 1, "(")) continue;
    int known = 0;
    while (known < all->count && !token_is(each + 2, all->each[known].name)) known++;
    if (known < all->count) continue;
    JOB_APPEND(job, job_function, all->each, all->count, (job_function){each[2].text});
    text_printf(&program->trials,
                "vector offgrad_trial%d" JOB_FORMALS " { return %s(shape, both, x_r, x_i); }\n",
                known, each[2].text);
  }
  if (all->count == 0) return;
  const int first_trial = outline_parse_trials(job, program) - all->count;
  for (int i = 0; i < all->count; i++)
    all->each[i].stays = outline_judge_trial(job, program, first_trial + i);
}

ofg_status jobs_create(const ofg_source *source, job_functions *out) {
  *out = (job_functions){0};
  const ofg_status status =
      job_run(find_functions, &(jobs_request){source, out}, &out->program.arena);
  if (status != OFG_OK) out->count = 0;
  return status;
}

void jobs_explain(const job_functions *all, text *out) {
  for (int i = 0; i < all->count; i++) {
    const char *stays = all->each[i].stays;
    text_printf(out, "%sEach rank runs its jobs of %s in %s%s.\n", i ? "" : "\n", all->each[i].name,
                stays ? "Stan, because " : "one call of offgrad", stays ? stays : "");
  }
}
